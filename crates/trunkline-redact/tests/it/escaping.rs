use trunkline_redact::escape;

/// G11.
#[test]
fn every_script_and_emoji_stays_readable() {
    for text in [
        "नमस्ते, क्\u{200d}षमा, र\u{200d}्य",
        "می\u{200c}خواهم",
        "അവന്\u{200d} വന്നു",
        "ที่นี่ e\u{301} 山田\u{3000}太郎",
        "👩\u{200d}💻 ❤\u{fe0f}\u{200d}🔥 👨🏽\u{200d}🍳 1\u{fe0f}\u{20e3}",
        "⠓⠊\u{2800}⠽⠕⠥",
    ] {
        assert_eq!([escape::line(text), escape::lines(text)], [text, text]);
        assert_eq!(escape::quoted(text), format!("\"{text}\""));
    }
}

/// G11.
#[test]
fn what_cannot_be_seen_is_spelt_out_in_every_form() {
    let hidden = "\u{1b}\u{85}\u{ad}\u{34f}\u{115f}\u{1160}\u{17b4}\u{180e}\u{200b}\u{200c}\u{200d}\
        \u{200f}\u{2028}\u{202e}\u{2060}\u{2800}\u{3164}\u{fe0f}\u{feff}\u{ffa0}\u{1d159}\u{e0041}";
    for character in hidden.chars() {
        let (text, shown) = (format!("a{character}b"), format!("a{}b", character.escape_default()));
        assert_eq!([escape::line(&text), escape::lines(&text)], [&*shown, &*shown]);
        let json = escape::json(&serde_json::to_string(&text).unwrap());
        assert!(json.is_ascii(), "{json}");
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
    }
}

#[test]
fn a_joiner_that_joins_nothing_is_spelt_out() {
    assert_eq!(escape::line("राम\u{200d}"), r"राम\u{200d}");
    assert_eq!(escape::line("ی\u{200c}\u{200c}خ"), r"ی\u{200c}\u{200c}خ");
    assert_eq!(escape::line("👩\u{200d}a"), r"👩\u{200d}a");
}

#[test]
fn a_name_cannot_leave_its_quotes_or_its_line() {
    assert_eq!(escape::quoted("a\"\\\nb"), r#""a\"\\\nb""#);
    assert_eq!(escape::lines("a\r\n\tb\rc"), "a\r\n\tb\\rc");
}
