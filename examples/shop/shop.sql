create table customers (
    id integer primary key,
    name text not null,
    region text not null,
    notes text
);

create table orders (
    id bigint primary key,
    customer_id integer not null references customers on update cascade on delete cascade,
    amount numeric(12, 2) not null,
    status text not null,
    placed_at timestamp not null default now()
);

-- What the pipeline keeps up to date.
create view revenue as
select region, count(*) as orders, sum(amount) as revenue
from orders join customers on customers.id = orders.customer_id
where status = 'paid'
group by region;

insert into customers values (1, 'Corner Cafe', 'north'), (2, 'Harbour Books', 'south');
insert into orders values (1, 1, 12.34, 'paid'), (2, 2, 0.10, 'paid'), (3, 2, 0.20, 'open');
