use brooklet_files::{Options, parse_delimiter};

use crate::{assert_stops, csv, read, values};

const CLEAN: [&str; 2] = [r#"{"id":"a","temp":1.5,"n":2}"#, r#"{"id":"b","temp":-3.25,"n":4}"#];

#[test]
fn untidy_files_give_the_clean_result() {
    for file in [
        "id,temp,n\na,1.5,2\nb,-3.25,4",
        "id,temp,n\r\na,1.5,2\r\nb,-3.25,4\r\n",
        "id,temp,n\ra,1.5,2\rb,-3.25,4\r",
        "id;temp;n\na;1,5;2\nb;-3,25;4\n",
        "id\ttemp\tn\na\t1,5\t2\nb\t-3,25\t4\n",
        "id,temp,n\na\0,1.5,2\nb,-3.25,4\n",
        "id|temp|n\na|1.5|2\nb|-3.25|4\n",
        "sep=:\nid:temp:n\na:1.5:2\nb:-3.25:4\n",
        "id,temp,n\na,\"1,5\",2\nb,\"-3,25\",4\n",
        "\"id\", \"temp\", \"n\"\n\"a\", \"1.5\", \"2\"\n\"b\" ,\"-3.25\",\"4\"\n",
        " id , temp , n \n a , 1.5 , 2 \nb\u{A0},-3.25,4\n",
        "\n\nid,temp,n\n\na,1.5,2\n  \n,,\nb,-3.25,4\n,,\n",
        "id,temp,n,\na,1.5,2,\nb,-3.25,4,\n",
        "id,temp,n\na,1.5,2,\nb,-3.25,4,,\n",
        "id,temp,n,\na,1.5,2\nb,-3.25,4\n",
        "id,temp,n\na,1.5,2\n\u{FEFF}id,temp,n\nb,-3.25,4\n",
        "id,temp,n\n,-,-\na,1.5,2\nb,-3.25,4\n",
        "Report,,\n,,\nid,temp,n\na,1.5,2\nb,-3.25,4\n",
        "Report, January\nSite, north\nid;temp;n\na;1,5;2\nb;-3,25;4\n",
        "# Exported: 2024-01-01\n# by a, b, c\nid,temp,n\na,1.5,2\nb,-3.25,4\n",
        "Station,10315,\nExported,2024-01-01,\nid,temp,n\na,1.5,2\nb,-3.25,4\n",
        "Details,Values,\nid,temp,n\na,1.5,2\nb,-3.25,4\n",
        "id,temp,n\na,1.5,2\nb,-3.25,4\nTotal,-1.75,6\n\n",
    ] {
        assert_eq!(values(file, csv()), CLEAN, "{file:?}");
    }
}

#[test]
fn what_is_left_out_is_noted() {
    let outcome = read("Report\nJanuary\n\nid,n\na,1\nid,n\nb,2\nTotal,3\n", csv());
    assert_eq!(outcome.lines, [5, 7]);
    assert_eq!(
        outcome.notes,
        [
            "skipped 2 title lines above the header in line 4",
            "skipped repeats of the header, the first in line 6",
            "ignored the totals in line 8: \"Total,3\"",
        ]
    );
    assert_eq!(read("id,n\ntotal,1\nb,2\ntotal,3\n", csv()).lines, [2, 3, 4], "here it is a label");
}

#[test]
fn a_last_row_is_dropped_only_if_it_holds_the_sums() {
    let lines =
        |last: &str| read(format!("firm,n,m\nShell,1,0.33\nBP,2,0.33\n{last}"), csv()).lines;
    for totals in ["Total,3,0.66", "Sum,,0.67", "Total:,3,"] {
        assert_eq!(lines(totals), [2, 3], "{totals}");
    }
    for firm in ["Total,4,0.66", "Total,3,0.9", "Total,,"] {
        assert_eq!(lines(firm), [2, 3, 4], "{firm}");
    }
}

#[test]
fn quoted_cells_may_hold_separators_quotes_and_lines() {
    let outcome =
        read("n,text\r\n1,\"a,\"\"b\"\"\r\n\r\nc\"\r\n2,5\" nail\r\n3,\"Big\" Joe\r\n", csv());
    assert_eq!(
        outcome.values,
        [
            r#"{"n":1,"text":"a,\"b\"\n\nc"}"#,
            r#"{"n":2,"text":"5\" nail"}"#,
            r#"{"n":3,"text":"\"Big\" Joe"}"#
        ]
    );
    assert_eq!(outcome.lines, [2, 5, 6]);
}

#[test]
fn a_broken_row_costs_only_itself() {
    let outcome = read("n,text\n1,a\n2\n3,b,c\n4,\"open\n5,\"d\"\n6,\"open\n7,e\n8,f\n", csv());
    assert_eq!(outcome.lines, [2, 6, 8, 9]);
    assert_eq!(outcome.bad.iter().map(|bad| bad.0).collect::<Vec<_>>(), [3, 4, 5, 7]);
    assert_eq!(outcome.bad[0].1, "the row has 1 cell, but the header has 2");
    assert!(outcome.bad[2].1.contains("not closed"));
}

#[test]
fn names_are_distinct_and_take_the_expected_case() {
    assert_eq!(values(",a,a,a_2\n1,2,3,4\n", csv()), [r#"{"column_1":1,"a":2,"a_3":3,"a_2":4}"#]);
    let options = Options { expected_columns: vec!["größe".into(), "id".into()], ..csv() };
    assert_eq!(values("GRÖßE ,ID,id\n1,2,3\n", options), [r#"{"größe":1,"ID":2,"id":3}"#]);
}

#[test]
fn small_and_narrow_tables_are_read() {
    assert_eq!(values("", csv()), [""; 0]);
    assert_eq!(values("a,b\n", csv()), [""; 0]);
    assert_eq!(values("t\n1,5\n2,5\n", csv()), [r#"{"t":1.5}"#, r#"{"t":2.5}"#]);
    assert_eq!(
        values("t\na\nb, c\nd\n", csv()),
        [r#"{"t":"a"}"#, r#"{"t":"b, c"}"#, r#"{"t":"d"}"#]
    );
    assert_eq!(values("Title,\na,b\nx,y\n", csv()), [r#"{"a":"x","b":"y"}"#]);
    assert_eq!(
        values("k,v\na,oops\na,2\n", csv()),
        [r#"{"k":"a","v":"oops"}"#, r#"{"k":"a","v":2}"#]
    );
    assert_eq!(values("n,tags\n1,a;b;c\n", csv()), [r#"{"n":1,"tags":"a;b;c"}"#]);
}

#[test]
fn a_separator_tie_is_settled_by_the_flag() {
    let file = "a,b;c\nx,y;z\n";
    assert_stops(file, csv(), &["in, line 1", "--delimiter"]);
    let options = Options { delimiter: parse_delimiter(";").ok(), ..csv() };
    assert_eq!(values(file, options), [r#"{"a,b":"x,y","c":"z"}"#]);
    assert_eq!((parse_delimiter("tab"), parse_delimiter("\\t")), (Ok(b'\t'), Ok(b'\t')));
    assert!(parse_delimiter("\"").is_err() && parse_delimiter(";;").is_err());
}

#[test]
fn a_missing_header_is_not_guessed() {
    let file = "2016-06-01T02:46:00Z,70\n2016-06-01T02:46:02Z,80\n";
    assert_stops(file, csv(), &["line 1", "--header-row 0"]);
    let rows = values(file, Options { header_row: Some(0), ..csv() });
    assert_eq!(rows[0], r#"{"column_1":"2016-06-01T02:46:00Z","column_2":70}"#);
    assert_stops(file, Options { header_row: Some(9), ..csv() }, &["line 9", "past the end"]);
    assert_stops("{\"a\":1,\"b\":2}\n", csv(), &["--input-format json"]);
}

#[test]
fn several_header_lines_are_settled_by_the_flags() {
    let file = "id,temp,n\nname,°C,pieces\na,1.5,2\nb,-3.25,4\n";
    assert_stops(file, csv(), &["lines 1 to 2", "--header-row 1 --skip-rows 1", "--header-row 2"]);
    assert_eq!(values(file, Options { skip_rows: 1, ..csv() }), CLEAN);
    assert_eq!(values(file, Options { header_row: Some(1), ..csv() }).len(), 3);
    assert_eq!(
        values(file, Options { header_row: Some(2), ..csv() })[0],
        r#"{"name":"a","°C":1.5,"pieces":2}"#
    );
}

#[test]
fn any_bytes_give_valid_json_or_a_message() {
    let pieces = [
        ",", ";", "\"", "\n", "\n", "\r", " ", "a", "é", "1", "0", ".", "-", "e", "\t", "Total",
        "+",
    ];
    let mut seed = 1_u64;
    for round in 0..3000 {
        let mut piece = |_| {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            pieces[(seed >> 33) as usize % pieces.len()]
        };
        let file: String = (0..round % 60).map(&mut piece).collect();
        for value in
            read(&file, Options { header_row: [None, Some(0), Some(1)][round % 3], ..csv() }).values
        {
            assert!(
                serde_json::from_str::<serde_json::Value>(&value).is_ok(),
                "{file:?} gave {value}"
            );
        }
    }
}
