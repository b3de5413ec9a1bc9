//! A record's headers, packed into one cell as the guest interface describes.

const NULL: u32 = u32::MAX;

pub(crate) fn push(cell: &mut Vec<u8>, name: &[u8], value: Option<&[u8]>) {
    for part in [Some(name), value] {
        cell.extend(part.map_or(NULL, |part| part.len() as u32).to_le_bytes());
        cell.extend_from_slice(part.unwrap_or_default());
    }
}

pub(crate) fn iter(mut cell: &[u8]) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
    std::iter::from_fn(move || Some((take_part(&mut cell)??, take_part(&mut cell)?)))
}

fn take_part<'a>(cell: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match u32::from_le_bytes(cell.split_off(..4)?.try_into().ok()?) {
        NULL => Some(None),
        length => cell.split_off(..length as usize).map(Some),
    }
}
