//! A real ledger's outbox, stored in each database and read back.

pub mod bench;
mod exactly_once;
mod inquiries;

/// Makes a test on SQLite and one on Postgres of each function, which is given a way to open the database.
macro_rules! on_both {
    ($($test:ident,)+) => {
        mod on_sqlite {
            $(#[tokio::test]
            async fn $test() {
                let directory = tempfile::TempDir::with_prefix("odd ?#% name").unwrap();
                super::$test(|| $crate::Store::sqlite(&directory.path().join("history.db")).unwrap()).await;
            })+
        }

        /// They share a server, which takes a while to set up.
        #[tokio::test]
        async fn on_postgres() {
            let Some(postgres) = drover_integration::harness::Postgres::new() else { return };
            $(
                println!("{}", stringify!($test));
                postgres.query("DROP SCHEMA public CASCADE; CREATE SCHEMA public");
                $test(|| $crate::Store::postgres(&postgres.url()).unwrap()).await;
            )+
        }
    };
}
use on_both;
