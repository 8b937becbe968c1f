//! The tape, its ops and the rules of lowering, against exact answers.
