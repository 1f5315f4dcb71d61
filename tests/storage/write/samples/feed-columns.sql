BEGIN TRANSACTION;
CREATE TABLE "t" ("k" INTEGER, "at" INTEGER, "extra" TEXT);
INSERT INTO "t" VALUES(1,1,'x');
CREATE TABLE "wayang_commits" (
    version integer NOT NULL,
    target text NOT NULL,
    run_key text NOT NULL,
    write_id text NOT NULL,
    attempt text NOT NULL,
    row_count bigint NOT NULL,
    fingerprint text NOT NULL,
    overwritten integer NOT NULL,
    written_at text NOT NULL,
    PRIMARY KEY (target, run_key, write_id)
);
INSERT INTO "wayang_commits" VALUES(2,'t','feed columns','','',0,'H4sIAAAAAAAAA6tWKkstKs7Mz1OyMtJRKkvMKU1VsqpWSixRsopWylbSAbF0lFIrSooSlWJrawEoLr5NLwAAAA==',0,'2027-01-02T08:59:38+00:00');
COMMIT;
