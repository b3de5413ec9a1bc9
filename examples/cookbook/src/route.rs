use brooklet_sdk::prelude::*;

#[derive(Serialize, Deserialize)]
pub struct Payment {
    id: u64,
    cents: u64,
    currency: String,
}

pub fn route(payment: Payment) -> Record<Payment> {
    match (payment.currency.as_str(), payment.cents) {
        ("EUR", 100_000..) => Record::new(payment).to("large"),
        ("EUR", _) => Record::new(payment),
        _ => Record::new(payment).to("foreign"),
    }
}
