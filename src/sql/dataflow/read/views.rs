//! Arrow's string views, which Parquet decodes to fastest, and the way back to plain strings.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, NullBufferBuilder, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, Fields};
use arrow::error::ArrowError;

/// A view holds a string this short itself, after four bytes of length.
const INLINE_BYTES: usize = 12;

/// `fields`, with views for the columns of text.
pub(super) fn of_text(fields: &Fields) -> Fields {
    let retyped = |field: &Field| match field.data_type() {
        DataType::Utf8 => field.clone().with_data_type(DataType::Utf8View),
        _ => field.clone(),
    };
    fields.iter().map(|field| retyped(field)).collect()
}

/// Joins arrays of views into one of plain strings. Arrow's own cast calls `memcpy` for each string,
/// which for short ones costs more than the rest of decoding.
pub(super) fn concat(parts: &[ArrayRef]) -> Result<ArrayRef, ArrowError> {
    let rows = parts.iter().map(|part| part.len()).sum();
    let (mut offsets, mut nulls) = (vec![0; rows + 1], NullBufferBuilder::new(rows));
    let mut text = Vec::with_capacity(rows * INLINE_BYTES + size_of::<u128>());
    let mut ends = offsets[1..].iter_mut();
    for part in parts.iter().map(|part| part.as_string_view()) {
        let valid = part.nulls();
        match valid {
            Some(valid) => nulls.append_buffer(valid),
            None => nulls.append_n_non_nulls(part.len()),
        }
        for ((row, &view), end) in part.views().iter().enumerate().zip(&mut ends) {
            let is_valid = valid.is_none_or(|valid| valid.is_valid(row));
            let length = text.len() + if is_valid { view as u32 as usize } else { 0 };
            *end = i32::try_from(length).map_err(|_| ArrowError::OffsetOverflowError(length))?;
            if length - text.len() <= INLINE_BYTES {
                text.extend_from_slice(&(view >> 32).to_le_bytes());
                text.truncate(length);
            } else {
                text.extend_from_slice(part.value(row).as_bytes());
            }
        }
    }
    let offsets = OffsetBuffer::new(offsets.into());
    Ok(Arc::new(StringArray::try_new(offsets, text.into(), nulls.finish())?))
}

#[cfg(test)]
mod tests {
    use arrow::array::StringViewArray;
    use arrow::compute::nullif;

    use super::*;

    #[test]
    fn views_of_every_length_become_their_strings() {
        let texts =
            Vec::from_iter((0..30).map(|length| "é".repeat(length / 2) + &"x"[..length % 2]));
        let views: ArrayRef = Arc::new(StringViewArray::from_iter_values(&texts));
        // These NULLs keep the views that they had.
        let hidden = Vec::from_iter((0..30).map(|row| row % 3 == 0));
        let with_nulls = nullif(&views, &hidden.clone().into()).unwrap();

        let joined = concat(&[views.slice(0, 20), with_nulls.slice(5, 25), views.slice(3, 0)]);
        let expected = (texts[..20].iter().map(Some))
            .chain((5..30).map(|row| (!hidden[row]).then_some(&texts[row])));
        assert_eq!(joined.unwrap().as_string(), &StringArray::from_iter(expected));
        assert!(concat(&[]).unwrap().is_empty());
    }
}
