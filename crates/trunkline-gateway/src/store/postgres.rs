//! A PostgreSQL database, which the instances of a fleet share, and other programs may use too.

use std::net::IpAddr;
use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{ConnectOptions, Executor};
use trunkline::Result;
use url::Url;

use super::connection::Connection;
use super::error::StoreError;
use super::{refusal, schema};

/// For a whole operation, from the wait for a connection to the commit.
pub(super) const TIMEOUT: Duration = Duration::from_secs(5);
/// For the check of an idle connection. After a failover, the old address may drop every packet.
const PING_TIMEOUT: Duration = Duration::from_secs(1);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// The lock's key is "Trunklin" in ASCII. At this level, each later statement sees what the lock's
/// last holder committed.
pub(super) const BEGIN: &str =
    "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(6085055163640080750)";
pub(super) const TEXT: &str = r#"TEXT COLLATE "C""#;

/// The timeouts stop statements that we abandoned, and free the lock if its holder freezes.
const SETTINGS: &str = "
    SET search_path = trunkline;
    SET synchronous_commit = on;
    SET statement_timeout = '4s';
    SET idle_in_transaction_session_timeout = '3s'";

/// The URL's allowed parameters. The driver would ignore any other, even a misspelt `sslmode`, and
/// log its value.
const PARAMETERS: &str = "application_name dbname host hostaddr options password port sslcert \
                          sslkey sslmode sslrootcert user";

pub(super) struct Postgres {
    /// It may hold the password.
    url: Url,
    pub(super) location: String,
}

impl Postgres {
    /// No error quotes `url`: if it is malformed, any part of it may be the password.
    pub(super) fn new(url: &str) -> Result<Self> {
        let bad = |problem: &str, help: &str| refusal(format!("the store's URL {problem}"), help);
        let form = "write postgres://USER:PASSWORD@HOST:PORT/DATABASE, and percent-encode any \
                    @ / ? or # within a part";
        let is_well_formed = |url: &Url| {
            matches!(url.scheme(), "postgres" | "postgresql")
                && url.fragment().is_none()
                && !url[url::Position::BeforePath..].contains('@')
        };
        let mut url =
            Url::parse(url).ok().filter(is_well_formed).ok_or_else(|| bad("is malformed", form))?;
        // libpq doesn't read a plus as a space.
        url.set_query(url.query().map(|query| query.replace('+', "%2B")).as_deref());
        if url.query_pairs().any(|(name, _)| !PARAMETERS.split(' ').any(|known| known == name)) {
            return Err(bad("has an unknown parameter", &format!("use only these: {PARAMETERS}")));
        }

        let setting = |name: &str, variable: &str| {
            let written = url.query_pairs().filter(|(key, _)| key == name).last();
            written.map(|(_, value)| value.into_owned()).or_else(|| std::env::var(variable).ok())
        };
        let mode = setting("sslmode", "PGSSLMODE").map(|mode| mode.parse::<PgSslMode>());
        let mode = mode.transpose().map_err(|_| {
            let help = "use disable, prefer, require, verify-ca or verify-full";
            refusal("the store's sslmode, from its URL or PGSSLMODE, is unknown", help)
        })?;
        let options = PgConnectOptions::from_url(&url).map_err(|_| bad("is malformed", form))?;
        let address = setting("hostaddr", "PGHOSTADDR").and_then(|it| it.parse().ok());
        let stricter = match mode {
            // The driver's default, like libpq's, gives the password to whoever answers.
            None if !is_local(&options, address) => Some("verify-full"),
            // As in libpq, naming an authority means that it is checked. The driver trusts the
            // system's authorities too, which certify anyone's host, so the name must match.
            Some(PgSslMode::Require) => {
                setting("sslrootcert", "PGSSLROOTCERT").map(|_| "verify-full")
            }
            _ => None,
        };
        if let Some(mode) = stricter {
            url.query_pairs_mut().append_pair("sslmode", mode);
        }

        let host = options.get_socket().map(|socket| socket.display().to_string());
        let location = format!(
            "postgres://{}@{}:{}/{}",
            options.get_username(),
            host.as_deref().unwrap_or(options.get_host()),
            options.get_port(),
            options.get_database().unwrap_or_default(),
        );
        Ok(Self { url, location })
    }

    /// A working connection, `idle` if possible, and the time by the server's clock.
    pub(super) async fn connect(
        &self,
        idle: Option<Connection>,
    ) -> Result<(Connection, i64), StoreError> {
        if let Some(connection) = idle
            && let Ok(answered) = with_timeout(PING_TIMEOUT, query_time(connection)).await
        {
            return Ok(answered);
        }
        with_timeout(CONNECT_TIMEOUT, async {
            // PgBouncer refuses this startup parameter, and the store has no floats.
            let options = PgConnectOptions::from_url(&self.url)?.extra_float_digits(None);
            let mut connection = Connection::open(options).await?;
            connection.execute(SETTINGS).await?;
            query_time(connection).await
        })
        .await
    }
}

/// Whether the connection stays on this machine. With an `address`, the host's name isn't looked
/// up.
fn is_local(options: &PgConnectOptions, address: Option<IpAddr>) -> bool {
    let host = options.get_host();
    options.get_socket().is_some()
        || match address.or_else(|| host.trim_matches(['[', ']']).parse().ok()) {
            Some(address) => address.is_loopback(),
            None => host.starts_with('/') || host.eq_ignore_ascii_case("localhost"),
        }
}

pub(super) async fn with_timeout<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    trunkline::time::timeout(limit, work).await.unwrap_or(Err(StoreError::TimedOut))
}

async fn query_time(mut connection: Connection) -> Result<(Connection, i64), StoreError> {
    let query = "SELECT floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint";
    let time = sqlx::query_scalar(query).fetch_one(&mut connection).await?;
    Ok((connection, time))
}

/// Creates the schema that keeps our tables apart from other programs', and returns its version.
pub(super) async fn prepare(connection: &mut Connection) -> Result<usize, StoreError> {
    let query = "SELECT current_setting('server_encoding'),
                        EXISTS (SELECT FROM pg_namespace WHERE nspname = 'trunkline')";
    let (encoding, has_schema): (String, bool) =
        sqlx::query_as(query).fetch_one(&mut *connection).await?;
    if !matches!(encoding.as_str(), "UTF8" | "SQL_ASCII") {
        let message = format!("the store's database is in {encoding}, which can't hold every name");
        return Err(refusal(message, "create it with ENCODING 'UTF8'").into());
    }
    // `IF NOT EXISTS` would need the right to create one even if it does.
    if !has_schema {
        connection.execute("CREATE SCHEMA trunkline").await?;
    }
    let query = "SELECT tablename::text FROM pg_tables WHERE schemaname = 'trunkline'";
    schema::version_or_zero(connection, query).await
}

#[cfg(test)]
mod tests {
    use sqlx::ConnectOptions;
    use sqlx::postgres::PgConnectOptions;

    use super::Postgres;

    #[test]
    fn g15_a_remote_server_s_certificate_is_verified_unless_sslmode_says_otherwise() {
        for (rest, expected) in [
            ("db.example.com/db", "VerifyFull"),
            ("db/db?sslrootcert=ca.pem", "VerifyFull"),
            ("10.0.0.5:6432/db", "VerifyFull"),
            ("[2001:db8::1]/db", "VerifyFull"),
            ("localhost.example.com/db", "VerifyFull"),
            ("127.0.0.1.example.com/db", "VerifyFull"),
            ("localhost/db?host=db.example.com", "VerifyFull"),
            ("localhost/db?hostaddr=10.0.0.5", "VerifyFull"),
            ("localhost/db?hostaddr=127.0.0.1&hostaddr=10.0.0.5", "VerifyFull"),
            ("localhost/db", "Prefer"),
            ("127.0.0.2/db", "Prefer"),
            ("[::1]/db", "Prefer"),
            ("db.example.com/db?host=::1", "Prefer"),
            ("db.example.com/db?hostaddr=127.0.0.1", "Prefer"),
            ("%2Frun%2Fpostgresql/db", "Prefer"),
            ("db.example.com/db?host=/run/postgresql", "Prefer"),
            ("db.example.com/db?sslmode=disable", "Disable"),
            ("db.example.com/db?sslmode=prefer", "Prefer"),
            ("db.example.com/db?sslmode=require", "Require"),
            ("db.example.com/db?sslmode=require&sslrootcert=ca.pem", "VerifyFull"),
            ("db.example.com/db?sslmode=verify-ca&sslrootcert=ca.pem", "VerifyCa"),
            ("localhost/db?sslmode=verify-full", "VerifyFull"),
        ] {
            let url = Postgres::new(&format!("postgres://ada@{rest}")).unwrap().url;
            let mode = PgConnectOptions::from_url(&url).unwrap().get_ssl_mode();
            assert_eq!(format!("{mode:?}"), expected, "{rest}");
        }
    }
}
