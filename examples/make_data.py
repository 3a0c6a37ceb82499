"""Generates the example shop: a SQLite database, a week of CSV files from its courier, and some returns.

With `--return`, it drops one more file of returns for the stream to pick up.
"""

import csv
import json
import random
import sqlite3
import sys
import time
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

DATA = Path(__file__).parent / "data"
FIRST_DAY = date(2025, 3, 3)
CUSTOMERS, DAYS, ORDERS_A_DAY = 500, 7, 2_000

SCHEMA = """
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL, country TEXT);
CREATE TABLE orders (
    id INTEGER PRIMARY KEY, customer_id INTEGER NOT NULL, placed_at TIMESTAMP,
    quantity INTEGER, unit_price DECIMAL(10, 2), status TEXT
);
"""


def make_shop(rng: random.Random) -> None:
    customers = [(n, f"Customer {n}", rng.choice(["FR", "DE", "ES", "IT"])) for n in range(1, CUSTOMERS + 1)]
    orders = [
        (
            n + 1,
            rng.randint(1, CUSTOMERS),
            f"{FIRST_DAY + timedelta(n // ORDERS_A_DAY)} {rng.randrange(24):02}:{rng.randrange(60):02}:00",
            rng.randint(1, 5),
            rng.randint(199, 9999) / 100,
            rng.choices(["paid", "cancelled", "refunded"], [90, 7, 3])[0],
        )
        for n in range(DAYS * ORDERS_A_DAY)
    ]
    with closing(sqlite3.connect(DATA / "shop.db")) as shop, shop:
        shop.executescript(SCHEMA)
        shop.executemany("INSERT INTO customers VALUES (?, ?, ?)", customers)
        shop.executemany("INSERT INTO orders VALUES (?, ?, ?, ?, ?, ?)", orders)


def make_deliveries(rng: random.Random, folder: Path) -> None:
    for day in range(DAYS):
        promised = FIRST_DAY + timedelta(day + 3)
        with (folder / f"{FIRST_DAY + timedelta(day)}.csv").open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["order_id", "courier", "postcode", "promised_on", "delivered_on"])
            for n in range(day * ORDERS_A_DAY, (day + 1) * ORDERS_A_DAY):
                delivered = promised + timedelta(rng.choices([-1, 0, 1, 4], [30, 60, 8, 2])[0])
                writer.writerow(
                    [n + 1, rng.choice(["van", "bike"]), f"{rng.randrange(99999):05}", promised, delivered]
                )


def drop_returns(rng: random.Random) -> Path:
    """One more file from the returns desk."""
    folder = DATA / "drops" / "returns"
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{time.time_ns()}.json"
    reasons = ["too small", "damaged", "changed my mind"]
    returns = [
        {"order_id": rng.randint(1, DAYS * ORDERS_A_DAY), "reason": rng.choice(reasons)} for _ in range(25)
    ]
    path.write_text("".join(json.dumps(entry) + "\n" for entry in returns))
    return path


def main() -> None:
    if sys.argv[1:] == ["--return"]:
        print(f"Dropped {drop_returns(random.Random())}")
        return
    if (DATA / "shop.db").exists():
        return
    drops = DATA / "drops" / "deliveries"
    drops.mkdir(parents=True, exist_ok=True)
    rng = random.Random(1)
    make_deliveries(rng, drops)
    drop_returns(rng)
    make_shop(rng)


if __name__ == "__main__":
    main()
