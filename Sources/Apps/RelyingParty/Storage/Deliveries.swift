import KeystoreDatabase
import KeystoreDeviceAuthn
import KeystoreJSON
import KeystoreText

/// An event on its way to a hook. It is stored in the transaction that causes it, so a crash cannot lose it.
struct Delivery {
    let id: String
    /// Empty until a running server, which knows the hooks, has made a copy for each.
    let hook: String
    /// As it is stored, so that one which this release does not know holds up no other.
    let event: String
    let body: String
    let attempts: Int
    let due: Int
    /// Orders the events that wait at one time.
    fileprivate let position: Int
}

extension Tables {
    func announce(_ event: KeyEvent, of key: DeviceKey) throws {
        let id = try UUID()
        let body = JSON([
            "id": id, "event": event.rawValue, "identity_id": key.identity, "client_key_id": key.id,
            "device_name": key.name, "occurred_at": Timestamp.format(now), "transient_payload": payload,
        ])
        try sql.execute(
            """
            INSERT INTO deliveries SELECT \(id.text), '', \(event.rawValue), \(body.text), 0, \(now),
                COALESCE(MAX(position), 0) + 1 FROM deliveries WHERE due >= \(now)
            """)
    }

    /// Makes due what was put off for longer than `seconds`, which takes a clock that ran ahead.
    func expediteDeliveries(beyond seconds: Int) throws {
        guard try !sql.rows("SELECT 1 FROM deliveries WHERE due > \(latest + seconds) LIMIT 1").isEmpty else { return }
        try sql.execute("UPDATE deliveries SET due = \(now) WHERE due > \(latest + seconds)")
    }

    func hooksWithDueDeliveries() throws -> [String] {
        try sql.rows("SELECT DISTINCT hook FROM deliveries WHERE due <= \(now) AND hook <> ''").map {
            try $0.text(0).orDamaged()
        }
    }

    func dueDeliveries(to hook: String, limit: Int) throws -> [Delivery] {
        try sql.rows(
            """
            SELECT id, hook, event, body, attempts, due, position FROM deliveries WHERE due <= \(now)
                AND hook = \(hook) ORDER BY due, position LIMIT \(limit)
            """
        ).map { row in
            try Delivery(
                id: row.text(0).orDamaged(), hook: row.text(1).orDamaged(),
                event: row.text(2).orDamaged(), body: row.text(3).orDamaged(),
                attempts: row.integer(4).orDamaged(), due: row.integer(5).orDamaged(),
                position: row.integer(6).orDamaged())
        }
    }

    /// Does nothing if another instance was first.
    func distribute(_ delivery: Delivery, to hooks: [String]) throws {
        guard try drop(delivery) else { return }
        for hook in hooks {
            try sql.execute(
                """
                INSERT INTO deliveries VALUES (\(delivery.id), \(hook), \(delivery.event), \(delivery.body), 0,
                    \(delivery.due), \(delivery.position)) ON CONFLICT DO NOTHING
                """)
        }
    }

    /// Counts an attempt and keeps other threads and instances off meanwhile. Returns false if one of them was first.
    func claim(_ delivery: Delivery, for seconds: Int) throws -> Bool {
        try sql.execute(
            """
            UPDATE deliveries SET attempts = attempts + 1, due = \(now + seconds)
                WHERE \(Self.row(of: delivery)) AND attempts = \(delivery.attempts)
            """) == 1
    }

    func postpone(_ delivery: Delivery, by seconds: Int) throws {
        try sql.execute("UPDATE deliveries SET due = \(now + seconds) WHERE \(Self.row(of: delivery))")
    }

    @discardableResult
    func drop(_ delivery: Delivery) throws -> Bool {
        try sql.execute("DELETE FROM deliveries WHERE \(Self.row(of: delivery))") == 1
    }

    private static func row(of delivery: Delivery) -> SQL { "id = \(delivery.id) AND hook = \(delivery.hook)" }
}
