//! Revenue in whole cents, by customer and then by region.

use brooklet_sdk::prelude::*;

#[derive(Deserialize)]
struct Order {
    /// A float holds every amount of up to 15 digits closely enough to give its cents back.
    amount: f64,
}

#[derive(Deserialize)]
struct Customer {
    region: String,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Spending {
    orders: i64,
    cents: i64,
}

impl Spending {
    fn of(order: &Order) -> Spending {
        Spending { orders: 1, cents: (order.amount * 100.0).round() as i64 }
    }

    fn change(&mut self, sign: i64, by: Spending) -> Result<()> {
        self.orders += sign * by.orders;
        self.cents += sign * by.cents;
        Ok(())
    }
}

impl Aggregate for Spending {
    type Input = Order;
    type Output = Option<Spending>;

    fn add(&mut self, order: Order) -> Result<()> {
        self.change(1, Spending::of(&order))
    }

    fn finish(self, _: &Group) -> Result<Option<Spending>> {
        Ok((self.orders > 0).then_some(self))
    }
}

impl Retract for Spending {
    fn retract(&mut self, order: Order) -> Result<()> {
        self.change(-1, Spending::of(&order))
    }
}

#[derive(Serialize, Deserialize)]
struct RegionalSpending {
    region: String,
    spending: Spending,
}

fn with_region(spending: Spending, customer: Customer) -> RegionalSpending {
    RegionalSpending { region: customer.region, spending }
}

#[derive(Default, Serialize, Deserialize)]
struct Revenue(Spending);

impl Aggregate for Revenue {
    type Input = RegionalSpending;
    type Output = Option<Value>;

    fn add(&mut self, customer: RegionalSpending) -> Result<()> {
        self.0.change(1, customer.spending)
    }

    fn finish(self, group: &Group) -> Result<Option<Value>> {
        let Spending { orders, cents } = self.0;
        let revenue = cents as f64 / 100.0;
        Ok((orders > 0)
            .then(|| json!({ "region": group.key(), "orders": orders, "revenue": revenue })))
    }
}

impl Retract for Revenue {
    fn retract(&mut self, customer: RegionalSpending) -> Result<()> {
        self.0.change(-1, customer.spending)
    }
}

export! { aggregate spending = Spending, join with_region, aggregate revenue = Revenue }
