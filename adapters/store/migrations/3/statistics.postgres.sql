-- The planner's statistics quote the values that they sample, where erasing a caller cannot reach.
ALTER TABLE audit ALTER body SET STATISTICS 0;
ALTER TABLE events ALTER body SET STATISTICS 0;
ALTER TABLE inbox ALTER body SET STATISTICS 0;
ALTER TABLE notes ALTER title SET STATISTICS 0, ALTER body SET STATISTICS 0;
ALTER TABLE tasks ALTER body SET STATISTICS 0;
