//! Clears finished runs off the broker, so that later ones meet it as the first did.

use anyhow::{Result, anyhow};
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::client::DefaultClientContext;

use crate::site::Site;
use crate::stop::PATIENCE;

pub(super) fn delete(site: &Site, is_spent: impl Fn(&str) -> bool) -> Result<()> {
    let topics = site.cluster.topics()?;
    let spent: Vec<_> = topics.keys().map(String::as_str).filter(|name| is_spent(name)).collect();
    if spent.is_empty() {
        return Ok(());
    }
    let admin: AdminClient<DefaultClientContext> = site.client(&[]).create()?;
    let options = AdminOptions::new().request_timeout(Some(PATIENCE));
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    for outcome in runtime.block_on(admin.delete_topics(&spent, &options))? {
        outcome.map_err(|(topic, code)| anyhow!("cannot delete the topic {topic}: {code}"))?;
    }
    Ok(())
}
