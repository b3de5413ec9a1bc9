use fastrand::Rng;

use crate::harness::Topic;
use crate::random::{FORMATS, Shape};

#[test]
fn random_values_of_random_schemas_come_back_to_the_letter() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let shape = Shape::record(&mut rng, 0);
        for format in FORMATS {
            let topic = Topic::new(format, &shape.schema(format));
            for json in (0..8).map(|_| shape.value(&mut rng)) {
                let read = topic.write(&json).and_then(|bytes| topic.read(&bytes));
                assert_eq!(read, Ok(json), "seed {seed}, {format:?}");
            }
        }
    }
}
