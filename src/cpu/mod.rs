//! What depends on the processor. One portable build is also a fast one.

#[cfg(target_arch = "x86_64")]
mod avx512;

/// Runs `work`, compiled for AVX-512 or AVX2 and the bit instructions if this processor has them. Only code
/// that is inlined into `work` gains.
#[inline(always)]
pub(crate) fn with_best_instructions<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
        fn modern<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        #[target_feature(enable = "avx512bw,avx512dq,avx512vl,avx512vbmi2,bmi1,bmi2,popcnt")]
        fn widest<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        use std::is_x86_feature_detected as has;
        if has_avx512() {
            // SAFETY: the processor has every feature that `widest` is compiled for.
            #[expect(unsafe_code)]
            return unsafe { widest(work) };
        } else if has!("avx2") && has!("bmi1") && has!("bmi2") && has!("popcnt") {
            // SAFETY: the processor has every feature that `modern` is compiled for.
            #[expect(unsafe_code)]
            return unsafe { modern(work) };
        }
    }
    work()
}

/// Processors older than VBMI2 slow down for 512-bit instructions.
#[cfg(target_arch = "x86_64")]
#[inline]
fn has_avx512() -> bool {
    use std::is_x86_feature_detected as has;
    has!("avx512vbmi2")
        && has!("avx512bw")
        && has!("avx512dq")
        && has!("avx512vl")
        && has!("bmi1")
        && has!("bmi2")
        && has!("popcnt")
}

/// Zero, and the position after each line feed and `delimiter`; and the number of line feeds.
///
/// `None` without AVX-512, and at a quote, a carriage return or a byte that is not ASCII.
pub(crate) fn plain_separators(text: &[u8], delimiter: u8) -> Option<(Vec<u32>, usize)> {
    #[cfg(target_arch = "x86_64")]
    if has_avx512() {
        // SAFETY: the processor has every feature that the function is compiled for.
        #[expect(unsafe_code)]
        return unsafe { avx512::plain_separators(text, delimiter) };
    }
    let _ = (text, delimiter);
    None
}

/// Starts to bring `value` into the cache, without waiting for it.
#[inline(always)]
pub(crate) fn prefetch<T>(value: Option<&T>) {
    #[cfg(target_arch = "x86_64")]
    if let Some(value) = value {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 processor has SSE, and a prefetch changes no memory.
        #[expect(unsafe_code)]
        unsafe {
            _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(value).cast())
        };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}
