CREATE TABLE handled (
    handler    text        NOT NULL,
    origin     text        NOT NULL,
    handled_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (handler, origin)
);

CREATE TABLE accounts (
    name  text   PRIMARY KEY CHECK (name <> ''),
    cents bigint NOT NULL
);
