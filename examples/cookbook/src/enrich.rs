use brooklet_sdk::prelude::*;

#[derive(Deserialize)]
pub struct Order {
    id: u64,
    cents: u64,
}

#[derive(Deserialize)]
pub struct Customer {
    tier: String,
}

pub fn enrich(order: Order, customer: Option<Customer>) -> Value {
    let tier = customer.map_or("unknown".into(), |customer| customer.tier);
    json!({ "id": order.id, "cents": order.cents, "tier": tier })
}
