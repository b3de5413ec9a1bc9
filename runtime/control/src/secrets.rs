//! The values of `${secret:name}`, which each node has for itself.

use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use brooklet_record::text::size;

const SECRET_BYTES: usize = 64 << 10;

/// They are in the environment, or else in a folder that has a file for each.
#[derive(Clone, Debug, Default)]
pub struct Secrets {
    pub dir: Option<PathBuf>,
}

impl Secrets {
    /// It is read anew each time, so a file that is replaced counts from the next deployment.
    pub(crate) fn value_of(&self, name: &str) -> Result<String, String> {
        let variable = format!("BROOKLET_SECRET_{}", name.to_uppercase());
        let bytes = match (std::env::var_os(&variable), &self.dir) {
            (Some(value), _) => Some(value.into_encoded_bytes()),
            (None, Some(dir)) => read(&dir.join(name))
                .map_err(|error| format!("cannot read the secret {name:?}: {error}"))?,
            (None, None) => None,
        };
        let bytes = bytes.ok_or_else(|| {
            format!("needs the secret {name:?}; set {variable}, or put a file of that name in the node's --secrets-dir")
        })?;
        let refusal = |why: &str| format!("cannot use the secret {name:?}, which {why}");
        if bytes.len() > SECRET_BYTES {
            return Err(refusal(&format!("is past the limit of {}", size(SECRET_BYTES))));
        }
        // UTF-16 with no byte-order mark can pass for UTF-8, but for its NULs.
        let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        let text = text.ok_or_else(|| refusal("is not UTF-8 text"))?;
        // Editors and `echo` add these.
        match text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']) {
            "" => Err(refusal("is empty")),
            value if value.ends_with([' ', '\t']) => {
                Err(refusal("ends in a space, which may be a slip; remove it"))
            }
            value => Ok(value.into()),
        }
    }
}

fn read(path: &Path) -> std::io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    match std::fs::File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        file => file?.take(SECRET_BYTES as u64 + 1).read_to_end(&mut bytes).map(|_| Some(bytes)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_gives_its_text_or_says_what_is_wrong_with_it() {
        let folder = tempfile::tempdir().unwrap();
        let value_in = |bytes: &[u8]| {
            std::fs::write(folder.path().join("salt"), bytes).unwrap();
            Secrets { dir: Some(folder.path().into()) }.value_of("salt")
        };
        assert_eq!(value_in(b"\xef\xbb\xbfa b\r\n\r\n").unwrap(), "a b");
        assert_eq!(value_in(&[b'x'; SECRET_BYTES]).unwrap().len(), SECRET_BYTES);
        let long = [b'x'; SECRET_BYTES + 1];
        for (bytes, words) in [
            (&b"a \n"[..], "ends in a space"),
            (b"\n", "empty"),
            (b"a\0b\0", "UTF-8"),
            (&long, "limit"),
        ] {
            assert!(value_in(bytes).unwrap_err().contains(words), "{words}");
        }
    }
}
