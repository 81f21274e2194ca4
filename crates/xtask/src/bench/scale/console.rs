//! `scale-console`: whether a long audit log slows the console's first pages.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::bench::client::Client;
use crate::bench::gateway::GatewaySetup;
use crate::bench::load::Load;
use crate::bench::report::{median, millis};
use crate::bench::testbed::{Server, Testbed};
use crate::bench::workload::Workload;
use crate::http;
use crate::process::{TIMEOUT, wait_for};

/// The short log and the long one. A call writes two records: its intent and its outcome.
const RECORDS: [usize; 2] = [1_000, 1_000_000];
const CALLS_PAGE: &str = "/console/calls";
const OVERVIEW: &str = "/console";
const ROWS_PER_PAGE: usize = 50;
const LATER_VIEWS: usize = 51;
const MAX_RATIO: f64 = 3.0;
const MAX_FIRST_VIEW: Duration = Duration::from_secs(1);

pub(super) fn measure(testbed: &Testbed) -> Result<()> {
    let short = later_views(testbed, RECORDS[0])?;
    let long = later_views(testbed, RECORDS[1] / testbed.divisor)?;
    for (page, (short, long)) in [CALLS_PAGE, OVERVIEW].iter().zip(short.iter().zip(long)) {
        println!("  {page} takes {:.2} times as long with the long log", long / short);
        ensure!(long <= short * MAX_RATIO, "{page} is past the bound of {MAX_RATIO} times");
    }
    Ok(())
}

/// The median milliseconds of each page, on a gateway whose own calls have left that many records.
fn later_views(testbed: &Testbed, records: usize) -> Result<[f64; 2]> {
    let (mut gateway, work) = (GatewaySetup::guarded(0).start(testbed)?, Workload::add());
    let (mut load, mut calls) = (Load::connect(&mut gateway, &work)?, 0);
    while calls * 2 < records {
        calls += load.run(Duration::ZERO)?.latencies.len();
    }
    println!("  {} records", calls * 2);
    let browser = Browser::signed_in(&gateway)?;

    let is_full = |page: &str| page.matches(r#"<tr class="linked""#).count() == ROWS_PER_PAGE;
    let counts_all = |page: &str| {
        page.replace(',', "").contains(&format!(r#"<b class="figure">{calls}</b>"#))
            && !page.contains("data-unfinished")
    };
    Ok([browser.time(CALLS_PAGE, is_full)?, browser.time(OVERVIEW, counts_all)?])
}

struct Browser<'a> {
    gateway: &'a Server,
    cookie: String,
}

impl<'a> Browser<'a> {
    fn signed_in(gateway: &'a Server) -> Result<Self> {
        let form = format!("token={}", gateway.token.as_ref().context("the gateway has no token")?);
        let headers = [("Content-Type", "application/x-www-form-urlencoded")];
        let response =
            http::send(gateway.process.address()?, "POST /console/sign-in", &headers, &form)?;
        let cookie = response.header("Set-Cookie").and_then(|it| it.split(';').next());
        Ok(Self { gateway, cookie: cookie.context("signing in gave no cookie")?.into() })
    }

    /// Reloads until the page is complete, and returns the median milliseconds of later views.
    fn time(&self, path: &str, is_complete: impl Fn(&str) -> bool) -> Result<f64> {
        let (start, mut first) = (Instant::now(), None);
        let complete = wait_for(TIMEOUT, || {
            let (page, time) = self.view(path)?;
            first.get_or_insert(time);
            Ok(is_complete(&page).then(|| start.elapsed()))
        })?;
        let (complete, first) =
            complete.zip(first).with_context(|| format!("{path} lacks calls"))?;
        let later = (0..LATER_VIEWS).map(|_| {
            let (page, time) = self.view(path)?;
            ensure!(is_complete(&page), "{path} has lost calls");
            Ok(millis(time))
        });
        let later = median(later.collect::<Result<_>>()?);
        println!(
            "    {path}: first view {first:.1?}, complete in {complete:.1?}, later {later:.2} ms"
        );
        ensure!(first < MAX_FIRST_VIEW, "the first view of {path} took over {MAX_FIRST_VIEW:?}");
        Ok(later)
    }

    fn view(&self, path: &str) -> Result<(String, Duration)> {
        let (host, cookie) = (self.gateway.process.address()?, &self.cookie);
        let request = format!("GET {path} HTTP/1.1\r\nHost: {host}\r\nCookie: {cookie}\r\n\r\n");
        let (page, time) = Client::fetch(self.gateway, request.as_bytes())?;
        Ok((String::from_utf8(page)?, time))
    }
}
