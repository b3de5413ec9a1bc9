//! How to reach a cluster, from the same properties that librdkafka is given.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::address::addresses;
use crate::connection::{Sasl, Tls};
use crate::directory::Directory;
use crate::records::Compression;
use crate::settings::refuse_together;
use crate::{Error, Result};

/// It holds passwords, and so cannot be printed.
pub struct Access {
    pub(crate) directory: Mutex<Directory>,
    pub(crate) client_id: String,
    pub(crate) tls: Option<Tls>,
    pub(crate) sasl: Option<Sasl>,
    pub(crate) compression: Compression,
    pub(crate) fetch_bytes: i32,
    pub(crate) partition_fetch_bytes: i32,
    pub(crate) request_bytes: i32,
    /// It leads to the embedded broker, which needs allowances that no other may have.
    pub(crate) is_embedded: bool,
}

fn or_note<T>(outcome: Result<T>, problems: &mut Vec<String>) -> Option<T> {
    outcome.map_err(|problem| problems.push(problem.to_string())).ok()
}

impl Access {
    /// What is wrong with the settings is refused together with the `problems` found earlier.
    pub(crate) fn new(
        brokers: &str,
        settings: &BTreeMap<String, String>,
        mut problems: Vec<String>,
    ) -> Result<Access> {
        let get = |names: &[&str]| names.iter().find_map(|name| settings.get(*name));
        let wrong = |name: &str, wanted: &str| Error::Refused(format!("{name:?} must be {wanted}"));
        let mut bytes = |names: &[&str]| {
            let given = get(names)?.parse().ok().filter(|it| (1..=0x0800_0000).contains(it));
            let wanted = "a number of bytes up to 134217728";
            or_note(given.ok_or_else(|| wrong(names[0], wanted)), &mut problems)
        };
        let sizes = [
            (&["fetch.max.bytes"][..], 4 << 20),
            (&["max.partition.fetch.bytes", "fetch.message.max.bytes"], 1 << 20),
            (&["max.request.size"], 8 << 20),
        ];
        let [fetch_bytes, partition_fetch_bytes, request_bytes] =
            sizes.map(|(names, default)| bytes(names).unwrap_or(default));
        let protocol = get(&["security.protocol"]).map(|name| name.to_ascii_lowercase());
        let protocol = protocol.unwrap_or_default();
        let compression = get(&["compression.type", "compression.codec"]).map_or("lz4", |it| it);
        let compression = Compression::named(compression)
            .ok_or_else(|| wrong("compression.type", "none, gzip, snappy, lz4 or zstd"));
        let tls = protocol.ends_with("ssl").then(|| Tls::new(settings));
        let sasl = protocol.starts_with("sasl").then(|| Sasl::new(settings));
        let access = Access {
            directory: Mutex::new(Directory::new(addresses(brokers))),
            client_id: get(&["client.id"]).map_or("brooklet", |id| id).into(),
            tls: tls.and_then(|tls| or_note(tls, &mut problems)),
            sasl: sasl.and_then(|sasl| or_note(sasl, &mut problems)),
            compression: or_note(compression, &mut problems).unwrap_or(Compression::None),
            fetch_bytes,
            partition_fetch_bytes,
            request_bytes,
            is_embedded: false,
        };
        refuse_together(&problems).map(|()| access)
    }
}
