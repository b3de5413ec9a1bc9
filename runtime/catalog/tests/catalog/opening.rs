use brooklet_catalog::{Catalog, Error};

use crate::database::Database;

async fn refusal(url: &str) -> Error {
    Catalog::open(url).await.err().unwrap()
}

#[tokio::test]
async fn no_error_shows_the_password() {
    // A server of our own that hangs up on everyone.
    let server = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = server.local_addr().unwrap();
    tokio::spawn(async move { while server.accept().await.is_ok() {} });

    let unreachable = refusal(&format!("postgres://me:hunter2@{address}/db?sslmode=prefer")).await;
    assert!(matches!(unreachable, Error::Unreachable { .. }), "{unreachable}");
    assert!(unreachable.to_string().contains(&format!("Postgres at {address}/db")));
    let mut errors = vec![unreachable];
    for url in [
        format!("postgres://{address}/hunter2@{address}/db"),
        format!("postgres://{address}?hunter2@{address}/db"),
        format!("postgres://me:hunter2#@{address}/db"),
        format!("postgres://{address}/db?sslpassword=hunter2"),
        format!("mysql://me:hunter2@{address}/db"),
    ] {
        let error = refusal(&url).await;
        assert!(matches!(error, Error::Url(_)), "{url}: {error}");
        errors.push(error);
    }
    for error in errors {
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error:?}");
    }
}

#[tokio::test]
async fn a_missing_postgres_database_is_not_worth_a_retry() {
    let database = Database::postgres().await;
    let error = refusal(&database.url.replace("/test_", "/absent_")).await;
    assert!(matches!(error, Error::Refused { .. }), "{error}");
    assert!(error.to_string().contains("does not exist"), "{error}");
}

#[tokio::test]
async fn a_sqlite_path_is_taken_as_written() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("100% of a #1 é.db");
    Catalog::open(&format!("sqlite://{}", file.display())).await.unwrap();
    assert!(file.exists());

    let notes = folder.path().join("notes.txt");
    std::fs::write(&notes, "not a database ".repeat(100)).unwrap();
    let error = refusal(&format!("sqlite://{}", notes.display())).await.to_string();
    assert!(error.contains("notes.txt") && error.contains("not a database"), "{error}");
}

#[tokio::test]
async fn postgres_notifies_other_nodes() {
    let database = Database::postgres().await;
    let writer = Catalog::open(&database.url).await.unwrap();
    let follower = Catalog::open(&database.url).await.unwrap();
    let mut changes = follower.changes();
    let mut hear = async || {
        let heard = async { while !changes.wait().await {} };
        tokio::time::timeout(std::time::Duration::from_secs(60), heard).await.unwrap();
    };
    // The first wake-up says that the listener is in place.
    hear().await;
    writer.put_topic("a", &Default::default()).await.unwrap();
    hear().await;
    assert_eq!(follower.change_counter().await.unwrap(), 1);
}
