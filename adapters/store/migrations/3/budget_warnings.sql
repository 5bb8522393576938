-- The amounts at which a budget's account warns, and whether it has.
ALTER TABLE accounts ADD COLUMN thresholds BYTEA;
