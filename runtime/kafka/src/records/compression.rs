//! Kafka's four compressions.

use std::io::{self, BufRead, Read, Write};

use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};
use zstd_safe::{DCtx, InBuffer, OutBuffer};

use super::Damage;

/// Java's producer wraps Snappy in a stream that begins with this and two versions.
const SNAPPY_STREAM: &[u8] = b"\x82SNAPPY\0";
const ZSTD_LEVEL: i32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compression {
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

impl Compression {
    /// In the order of their numbers in a batch.
    pub(super) const ALL: [Compression; 5] =
        [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    pub(crate) fn named(name: &str) -> Option<Compression> {
        Self::ALL.into_iter().find(|one| format!("{one:?}").eq_ignore_ascii_case(name))
    }

    /// Appends to `out`.
    pub(super) fn compress(self, plain: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Compression::None => out.write_all(plain),
            Compression::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(out, Default::default());
                encoder.write_all(plain).and_then(|()| encoder.try_finish())
            }
            Compression::Snappy => out.write_all(&snap::raw::Encoder::new().compress_vec(plain)?),
            Compression::Lz4 => {
                let frame = FrameInfo::new().block_size(BlockSize::Max64KB);
                let mut encoder = FrameEncoder::with_frame_info(frame, out);
                encoder.write_all(plain).and_then(|()| Ok(encoder.try_finish()?))
            }
            Compression::Zstd => {
                let mut packed = vec![0; zstd_safe::compress_bound(plain.len())];
                let length = zstd_safe::compress(&mut packed[..], plain, ZSTD_LEVEL);
                out.write_all(&packed[..length.map_err(zstd_error)?])
            }
        }
    }

    /// Fills the empty `out`, and stops soon after `limit`.
    pub(super) fn expand(
        self,
        packed: &[u8],
        out: &mut Vec<u8>,
        limit: usize,
    ) -> Result<(), Damage> {
        let expanded = match self {
            Compression::None => out.write_all(packed),
            Compression::Gzip => {
                let decoder = flate2::bufread::MultiGzDecoder::new(packed);
                decoder.take(limit as u64 + 1).read_to_end(out).map(drop)
            }
            Compression::Snappy => return expand_snappy(packed, out, limit),
            Compression::Lz4 => expand_lz4(packed, out, limit),
            Compression::Zstd => expand_zstd(packed, out, limit),
        };
        expanded.map_err(undecodable)?;
        if out.len() > limit { Err(Damage::TooLarge(limit)) } else { Ok(()) }
    }
}

fn undecodable(error: impl ToString) -> Damage {
    Damage::Compression(error.to_string())
}

fn zstd_error(code: usize) -> io::Error {
    io::Error::other(zstd_safe::get_error_name(code))
}

fn expand_lz4(packed: &[u8], out: &mut Vec<u8>, limit: usize) -> io::Result<()> {
    let mut decoder = FrameDecoder::new(packed);
    while out.len() <= limit {
        let block = decoder.fill_buf()?;
        let length = block.len();
        out.extend_from_slice(block);
        decoder.consume(length);
        if length == 0 && decoder.get_ref().is_empty() {
            break;
        }
    }
    Ok(())
}

fn expand_snappy(packed: &[u8], out: &mut Vec<u8>, limit: usize) -> Result<(), Damage> {
    let mut append = |block: &[u8]| {
        let start = out.len();
        match snap::raw::decompress_len(block).map_err(undecodable)? {
            length if length > limit - start => return Err(Damage::TooLarge(limit)),
            length => out.resize(start + length, 0),
        }
        snap::raw::Decoder::new()
            .decompress(block, &mut out[start..])
            .map(drop)
            .map_err(undecodable)
    };
    let Some(mut blocks) = packed.strip_prefix(SNAPPY_STREAM).and_then(|rest| rest.get(8..)) else {
        return append(packed);
    };
    while let Some((length, rest)) = blocks.split_first_chunk() {
        let split = rest.split_at_checked(u32::from_be_bytes(*length) as usize);
        let (block, rest) = split.ok_or(Damage::Malformed)?;
        append(block)?;
        blocks = rest;
    }
    Ok(())
}

fn expand_zstd(packed: &[u8], out: &mut Vec<u8>, limit: usize) -> io::Result<()> {
    const STEP: usize = 128 << 10;
    let (mut context, mut input) = (DCtx::create(), InBuffer::around(packed));
    while out.len() <= limit {
        let start = out.len();
        out.resize(start + STEP, 0);
        let mut room = OutBuffer::around(&mut out[start..]);
        let wanted = context.decompress_stream(&mut room, &mut input).map_err(zstd_error)?;
        let written = room.pos();
        out.truncate(start + written);
        match (input.pos() == packed.len(), wanted) {
            (true, 0) => break,
            (true, _) if written < STEP => return Err(io::Error::other("it ends too soon")),
            _ => {}
        }
    }
    Ok(())
}
