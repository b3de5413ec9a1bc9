//! What the routes that look into a pipeline answer.
