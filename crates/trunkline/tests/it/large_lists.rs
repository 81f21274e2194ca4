//! Lists that are too large in bytes, or whose pages are mostly something else than items.

use std::sync::Arc;

use trunkline::Result;
use trunkline::client::{Connection, Connector};
use trunkline::endpoint::{BoxFuture, Caller, Endpoint, Principal};
use trunkline::model::{Discovery, List};
use trunkline::wire::{Object, Raw, Reply, Request, method};

/// Gives the same page each time, with a new cursor if it is endless.
struct Pages {
    page: Object,
    is_endless: bool,
}

impl Endpoint for Pages {
    fn call(&self, request: Request, _: Caller) -> BoxFuture<'_, Result<Reply>> {
        let mut result = self.page.clone();
        if request.method() == method::DISCOVER {
            result =
                Discovery::new(Object::new(), Object::new().with("tools", Object::new())).into();
        } else if self.is_endless {
            let cursor = request.params().text("cursor").unwrap_or_default();
            result.insert("nextCursor", format!("{cursor}+"));
        }
        Box::pin(std::future::ready(Ok(Reply::complete(result))))
    }
}

async fn connect(page: Object, is_endless: bool) -> Connection {
    let endpoint: Arc<dyn Endpoint> = Arc::new(Pages { page, is_endless });
    Connector::new(endpoint).connect().await.unwrap()
}

#[tokio::test]
async fn a_list_fails_past_its_size_in_bytes() {
    let page =
        Object::new().with("tools", Raw::parse("[]").unwrap()).with("x", "x".repeat(1 << 20));
    let connection = connect(page, true).await;
    let error = connection.list(List::Tools, &Caller::new(Principal::local())).await.unwrap_err();
    assert!(error.message().contains("larger than 64 MiB"), "{error}");
}

#[tokio::test]
async fn an_item_does_not_keep_its_page_in_memory() {
    let array = Raw::parse(r#"[{"name":"a"}, {"name":"b"}]"#).unwrap();
    let connection = connect(Object::new().with("tools", array.clone()), false).await;
    let listing = connection.list(List::Tools, &Caller::new(Principal::local())).await.unwrap();
    assert_eq!(listing.items, array.items().unwrap());
    let page = array.json().as_bytes().as_ptr_range();
    assert!(listing.items.iter().all(|item| !page.contains(&item.json().as_ptr())));
}
