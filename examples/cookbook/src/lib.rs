//! The functions of the cookbook's recipes.

mod declined;
mod heartbeat;
mod mask;
mod route;
mod shipments;
mod words;

brooklet_sdk::export! {
    map mask = mask::mask,
    map route = route::route => ["large", "foreign"],
    join fulfil = shipments::fulfil => ["unshipped"],
    process watchdog = heartbeat::Watchdog,
    map words = words::words,
    process declines = declined::Declines,
}
