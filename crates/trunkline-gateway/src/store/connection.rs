//! A connection to either database, on which the same queries run.
//!
//! sqlx's own `AnyConnection` can be opened only from a URL, and no URL keeps it from sending the
//! startup parameter that PgBouncer refuses.

use std::future::ready;
use std::ops::{Deref, DerefMut};

use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use sqlx::any::{AnyQueryResult, AnyRow, AnyStatement, AnyTypeInfo};
use sqlx::{Any, ConnectOptions, Either, Error, Execute, Executor, Result, SqlStr};
use sqlx_core::any::AnyConnectionBackend;

#[derive(Debug)]
pub(super) struct Connection(Box<dyn AnyConnectionBackend>);

/// Dropping it rolls it back.
pub(super) struct Transaction<'a> {
    connection: &'a mut Connection,
    is_open: bool,
}

impl Connection {
    pub(super) async fn open<O>(options: O) -> Result<Self>
    where
        O: ConnectOptions<Connection: AnyConnectionBackend + Sized>,
    {
        Ok(Self(Box::new(options.disable_statement_logging().connect().await?)))
    }

    pub(super) async fn begin_with(&mut self, statement: &'static str) -> Result<Transaction<'_>> {
        // Made first, so that a wait which is given up is rolled back too.
        let transaction = Transaction { connection: self, is_open: true };
        transaction.connection.0.begin(Some(SqlStr::from_static(statement))).await?;
        Ok(transaction)
    }

    /// Whether something is queued that the database hasn't been sent.
    pub(super) fn should_flush(&self) -> bool {
        self.0.should_flush()
    }

    pub(super) async fn close(self) -> Result<()> {
        self.0.close().await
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
            (Ok(arguments), is_cached) => self.0.fetch_many(query.sql(), is_cached, arguments),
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
            (Ok(arguments), is_cached) => self.0.fetch_optional(query.sql(), is_cached, arguments),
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
        self.0.prepare_with(sql, parameters)
    }
}

impl Transaction<'_> {
    pub(super) async fn commit(mut self) -> Result<()> {
        self.connection.0.commit().await?;
        self.is_open = false;
        Ok(())
    }
}

impl Deref for Transaction<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.connection
    }
}

impl DerefMut for Transaction<'_> {
    fn deref_mut(&mut self) -> &mut Connection {
        self.connection
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if self.is_open {
            self.connection.0.start_rollback();
        }
    }
}
