BEGIN TRANSACTION;
CREATE TABLE "t" ("id" INTEGER, "n" INTEGER);
INSERT INTO "t" VALUES(1,0);
INSERT INTO "t" VALUES(2,0);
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
INSERT INTO "wayang_commits" VALUES(2,'t','progress.cd62f8abd4f080bd.0','','',0,'H4sIAAAAAAAAAxXKSQqAMAwAwL/kXI1Ra5p+RXpwqaCIFYsLFP8uznkSXP6Ic9jAlgqubj092DYB7kcYMPp1wuEecd768GCXL/GfLbECYjFGiLWpNTe1iC4zYlC6KoQMF+xe936CNVooXwAAAA==',0,'2027-01-02T12:09:18+00:00');
INSERT INTO "wayang_commits" VALUES(2,'t','progress.cd62f8abd4f080bd','','',0,'H4sIAAAAAAAAAx1M3QrCIBh9l3MtuSm05quMEf4FltOhcwVj795XV+f/HNh9qSEnKMGw69g81IGkF0LwtWTLq48Pbt+Oh2Tyh+vLs1KfYdP1BTXBEdeYGdZcw/b/mjrWk1EacRhxNbK3oxilsLduENIMNKHwHhzlOXmSNse2pPo7JJchYT7PL1bYPymfAAAA',0,'2027-01-02T12:09:18+00:00');
INSERT INTO "wayang_commits" VALUES(2,'t','progress.b4a9ff4d9ff05ca9.0','','',0,'H4sIAAAAAAAAAxXKSw5AMBAA0LvMukynygxXEQutSoioaHwScXfx1u+BM+xpiis0RsHZL0eApn0Atz16TGEZ0V8DTquLN7p8Tv9siRUQ1yI1cSksQpWxmjNiUJZ0YSxbLd3bvR/wFqmqYAAAAA==',0,'2027-01-02T12:09:18+00:00');
INSERT INTO "wayang_commits" VALUES(2,'t','progress.names','','',0,'H4sIAAAAAAAAA6tWKkstKs7Mz1OyMtJRKkvMKU1VsopW0i8oyk/WL07NSdNPLk/Rz8xLyq/QT9TLKgYq1MEumwSRja0FAGeTBDdTAAAA',0,'2027-01-02T12:09:18+00:00');
INSERT INTO "wayang_commits" VALUES(2,'t','progress.b4a9ff4d9ff05ca9','','',0,'H4sIAAAAAAAAAx1M3QrCIBh9l3Mt6Ryr8FXGCH/BcjrmXMHYu/fV1fk/B3a/1lgylGTYdWoe6kDWMyH4shbLq0+B27fjMZvy4ebyrNRn2HR9QY1wxA0mhqXUuP2/RsE6MtZGHP1wd3Lob0FoJ7urEN4EmlD4iI7ykj1JW1Kbc/0dksuQMZ3nF27fOY2fAAAA',0,'2027-01-02T12:09:18+00:00');
INSERT INTO "wayang_commits" VALUES(2,'t','runs.2024-01-01','','',0,'H4sIAAAAAAAAA82QzWrDMBCE32XPTlnJ/36VUMzKWgUT2zKSnTYYv3vXSUlvvfRSEEIrzQyjb4Mbh9j7CRqdwI2GlaE5b9BbaIBKzVqV2Ok0hwTCKiowujCp6mpdp7qrsNSpKeWRloXHeRGBKqlQKDZV5IioJIJFMHor0bDOkcMi80LxCs0GlufB30eeDi/1wQ3+Q54tXWS2LyHQs0H7aOanRyTNbT9Z/oTmpBK48h2aaR2Gwy1H0KizEypZIp459F68T0Ef25GmlQZoHA2RxfLq0Ua/hu4oG3lZ+ukC+1H3yvL9DebgL4FjfOtsoV1FxmYOKzQSjfuefKOrWK5ZWXTFD7o0r6zO09IhWa0KRDbuN3Qa0/xg+1d05r+hMxnVzmVWNsw7qh/o3vcv7XDzVY0CAAA=',0,'2027-01-02T12:09:18+00:00');
COMMIT;
