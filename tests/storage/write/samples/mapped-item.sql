BEGIN TRANSACTION;
CREATE TABLE "t" ("id" INTEGER);
INSERT INTO "t" VALUES(1);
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
INSERT INTO "wayang_commits" VALUES(2,'t','era','','',0,'H4sIAAAAAAAAA6tWKkstKs7Mz1OyMtJRKkvMKU1VsjKsBQCSR9xnFwAAAA==',0,'2027-01-02T12:36:44+00:00');
INSERT INTO "wayang_commits" VALUES(2,'t','runs.2024-01-01','','',0,'H4sIAAAAAAAAA3WQTW+DMAyG/4vPTEogQIm0+7TLPq5VhVxw26yBoIT0Q4j/PtNO3WVDHOy8j+3XnuBEPhjXg04TOKGNBHo9gWlBg6JtkeZtVaZpAQn4yBQolSGKdoVKNYUqRYOlYhHHkbphZECWWEghSyGLXPCXVnnFwIjhCHqClgbrrh31C4vG76w7s9zinvP2AQLeJ9Y3J64nTjscatO3dAEtEjjSFXQfrV2KOYRUpOpJSP6ZHcgbx6V3wIS6wz6iBb1DG4hLHjbq4KJveG0INI6m3/9MalxcPEqu5tVAlzMbcudwe2qcjV3P8Xo51Yb7mT0FxqdfxsXRGjauZaHUSuVSVWWWVRwXMkuALtgs/f8UvYv7w38inwxHnj3NbOmA4UCcwCsJ9/6Sfn2+fTzzCnxW8vWWl2hZ5XuRR244b+Zv1coGqPQBAAA=',0,'2027-01-02T12:36:44+00:00');
COMMIT;
