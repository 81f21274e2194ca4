//! A connection to either database, on which the same queries run.
//!
//! sqlx's own `AnyConnection` can be opened only from a URL, and no URL keeps it from sending the
//! startup parameter that PgBouncer refuses.

use std::future::ready;

use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use sqlx::any::{AnyQueryResult, AnyRow, AnyStatement, AnyTypeInfo};
use sqlx::{Any, ConnectOptions, Either, Error, Execute, Executor, Result, SqlStr};
use sqlx_core::any::AnyConnectionBackend;

/// Closing or dropping it rolls back its transaction.
#[derive(Debug)]
pub(super) struct Connection {
    backend: Box<dyn AnyConnectionBackend>,
    is_in_transaction: bool,
}

impl Connection {
    pub(super) async fn open<O>(options: O) -> Result<Self>
    where
        O: ConnectOptions<Connection: AnyConnectionBackend + Sized>,
    {
        let backend = Box::new(options.disable_statement_logging().connect().await?);
        Ok(Self { backend, is_in_transaction: false })
    }

    pub(super) async fn begin_with(&mut self, statement: &'static str) -> Result<()> {
        // Set first, so that it also holds if the wait for the lock is cancelled.
        self.is_in_transaction = true;
        self.backend.begin(Some(SqlStr::from_static(statement))).await
    }

    pub(super) async fn commit(&mut self) -> Result<()> {
        self.backend.commit().await?;
        self.is_in_transaction = false;
        Ok(())
    }

    /// Whether it has no open transaction and nothing left to send.
    pub(super) fn is_reusable(&self) -> bool {
        !self.is_in_transaction && !self.backend.should_flush()
    }

    pub(super) async fn close(self) -> Result<()> {
        self.backend.close().await
    }
}

impl<'c> Executor<'c> for &'c mut Connection {
    type Database = Any;

    fn fetch_many<'e, 'q: 'e, E: 'q + Execute<'q, Any>>(
        self,
        mut query: E,
    ) -> BoxStream<'e, Result<Either<AnyQueryResult, AnyRow>>>
    where
        'c: 'e,
    {
        match (query.take_arguments(), query.persistent()) {
            (Ok(arguments), persist) => self.backend.fetch_many(query.sql(), persist, arguments),
            (Err(error), _) => Box::pin(stream::iter([Err(Error::Encode(error))])),
        }
    }

    fn fetch_optional<'e, 'q: 'e, E: 'q + Execute<'q, Any>>(
        self,
        mut query: E,
    ) -> BoxFuture<'e, Result<Option<AnyRow>>>
    where
        'c: 'e,
    {
        match (query.take_arguments(), query.persistent()) {
            (Ok(arguments), persist) => {
                self.backend.fetch_optional(query.sql(), persist, arguments)
            }
            (Err(error), _) => Box::pin(ready(Err(Error::Encode(error)))),
        }
    }

    fn prepare_with<'e>(
        self,
        sql: SqlStr,
        parameters: &'e [AnyTypeInfo],
    ) -> BoxFuture<'e, Result<AnyStatement>>
    where
        'c: 'e,
    {
        self.backend.prepare_with(sql, parameters)
    }
}
