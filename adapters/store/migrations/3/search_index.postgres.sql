-- The terms come ready-made, so no parser or locale has a say. Every search reads the whole list of pending entries,
-- and some write has to merge it, so that is kept short.
CREATE INDEX search_index ON search_terms USING gin (array_to_tsvector(string_to_array(terms, ' ')))
    WITH (gin_pending_list_limit = 256);
ALTER INDEX search_index ALTER 1 SET STATISTICS 0;
ALTER TABLE search_terms ALTER terms SET STATISTICS 0;
