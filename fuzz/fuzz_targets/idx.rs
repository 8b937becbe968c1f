//! Any bytes that start as an IDX file does give rows that fill a batch, or a one-line error.
#![no_main]

use vae::data::{Reader, Scaling, Schema};

libfuzzer_sys::fuzz_target!(|rest: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, [&[0, 0], rest].concat()).unwrap();
    match Reader::new().read(&file) {
        Ok(data) => {
            data.check(data.support()).unwrap();
            let schema = Schema::fit(data.train(), Scaling::Standard);
            let mut batch = vec![0.0; schema.columns()];
            schema.fill(data.test(), &[data.test().len() - 1], &mut batch).unwrap();
        }
        Err(error) => assert_eq!(error.to_string().lines().count(), 1),
    }
});
