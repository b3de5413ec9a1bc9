use brooklet_sdk::prelude::*;

#[derive(Deserialize)]
pub struct Order {
    id: u64,
}

#[derive(Deserialize)]
pub struct Shipment {
    carrier: String,
}

/// Called with no shipment only once the order's wait has ended.
pub fn fulfil(order: Order, shipment: Option<Shipment>) -> Record<Value> {
    match shipment {
        Some(shipment) => Record::new(json!({ "order": order.id, "carrier": shipment.carrier })),
        None => Record::new(json!({ "order": order.id })).to("unshipped"),
    }
}
