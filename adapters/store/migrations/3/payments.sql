-- For a payment to a remote: the transaction on the chain, once the remote has named it.
ALTER TABLE charges ADD COLUMN transaction_hash TEXT;
