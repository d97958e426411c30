//! One instruction here turns a mask into positions, which no portable code can match.

use std::arch::x86_64::*;

use bytemuck::cast;

#[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
pub(super) fn plain_separators(text: &[u8], delimiter: u8) -> Option<(Vec<u32>, usize)> {
    let (chunks, rest) = text.as_chunks::<64>();
    let mut last = [0; 64];
    last[..rest.len()].copy_from_slice(rest);
    let following: __m512i = cast::<[u8; 64], _>(std::array::from_fn(|at| at as u8 + 1));
    let (mut starts, mut count, mut feeds) = (vec![0; text.len() / 10 + 128], 1, 0);
    for index in 0..=chunks.len() {
        let bytes: __m512i = cast(*chunks.get(index).unwrap_or(&last));
        let matching = |byte: u8| _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(byte as i8));
        if matching(b'"') | matching(b'\r') | _mm512_movepi8_mask(bytes) != 0 {
            return None;
        } else if starts.len() < count + 64 {
            starts.resize(starts.len() * 2, 0);
        }
        let separators = matching(b'\n') | matching(delimiter);
        let (base, found) =
            (_mm512_set1_epi32(index as i32 * 64), separators.count_ones() as usize);
        let mut places = _mm512_maskz_compress_epi8(separators, following);
        // Sixteen at a time, too many if need be.
        for (round, sixteen) in
            starts[count..count + 64].as_chunks_mut::<16>().0.iter_mut().enumerate()
        {
            *sixteen =
                cast(_mm512_add_epi32(_mm512_cvtepu8_epi32(_mm512_castsi512_si128(places)), base));
            if found <= 16 * (round + 1) {
                break;
            }
            places = _mm512_alignr_epi32::<4>(places, places);
        }
        (count, feeds) = (count + found, feeds + matching(b'\n').count_ones() as usize);
    }
    starts.truncate(count);
    Some((starts, feeds))
}
