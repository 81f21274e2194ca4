//! `trunkline audit show --since`, on logs that are written by hand.

use serde_json::{Value, json};

use crate::support::{Home, assert_has, json_lines};

fn time(second: usize) -> String {
    format!("2026-01-01T{:02}:{:02}:{:02}.000000Z", second / 3600, second / 60 % 60, second % 60)
}

/// A call in each of these seconds, whose outcome comes after the next one's intent.
fn write_file(home: &Home, chain: &str, first: usize, seconds: impl Iterator<Item = usize>) {
    let mut text = String::new();
    for (index, second) in seconds.enumerate() {
        let (seq, time) = (first + 2 * index, time(second));
        let intent = json!({"v": 1, "chain": chain, "seq": seq, "time": time, "type": "intent"});
        let outcome = json!({"v": 1, "chain": chain, "seq": seq + 1, "time": time,
            "type": "outcome", "intent": seq.saturating_sub(2), "outcome": "ok"});
        text += &format!("{intent}\n{outcome}\n");
    }
    home.write(&format!("log/{chain}.{first:012}.jsonl"), text);
}

fn shown(home: &Home, flags: &str) -> Vec<Value> {
    json_lines(&home.run(&format!("trunkline audit show log --json {flags}")).exits(0).stdout)
}

#[test]
fn it_shows_what_reading_everything_would_even_if_a_clock_stepped_back() {
    let home = Home::new();
    write_file(&home, "steady-o", 1, 0..300);
    write_file(&home, "steady-o", 601, 300..600);
    write_file(&home, "between-files-o", 1, 200..500);
    write_file(&home, "between-files-o", 601, 100..250);
    write_file(&home, "within-a-file", 1, (300..450).chain(0..350));
    write_file(&home, "briefly", 1, [300, 500, 0, 1, 2].into_iter());
    write_file(&home, "once", 1, (0..100).chain([599]).chain(100..200));
    let all = shown(&home, "");
    for second in [0, 1, 240, 300, 400, 599, 600] {
        let since = time(second);
        let recent = all.iter().filter(|it| it["time"].as_str() >= Some(&*since));
        let key = |it: &Value| (it["chain"].to_string(), it["seq"].as_u64());
        let mut lists = [shown(&home, &format!("--since {since}")), recent.cloned().collect()];
        lists.iter_mut().for_each(|list| list.sort_by_key(key));
        assert!(lists[0] == lists[1], "{} and {} since {since}", lists[0].len(), lists[1].len());
    }
}

#[test]
fn it_does_not_read_what_is_older() {
    let home = Home::new();
    write_file(&home, "a-o", 1, 0..300);
    write_file(&home, "a-o", 601, 300..600);
    for file in ["log/a-o.000000000001.jsonl", "log/a-o.000000000601.jsonl"] {
        home.write(file, home.read(file).replacen('\n', "\ndamage\n", 1));
    }
    assert_has!(home.run("trunkline audit show log").exits(1).stderr, "line 2 of");
    assert_eq!(shown(&home, &format!("--since {}", time(500))).len(), 100);
}
