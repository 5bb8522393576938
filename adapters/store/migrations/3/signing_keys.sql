-- A key that was withdrawn keeps its row, so that no process derives it again and takes it for a new one.
ALTER TABLE public_keys ADD COLUMN created_at BIGINT;
ALTER TABLE public_keys ADD COLUMN withdrawn_at BIGINT;
