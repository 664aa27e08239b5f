import KeystoreJSON
import KeystorePOSIX

/// One reading of the machine's clocks.
struct Moment: Sendable {
    let wall: Int
    let millisecondsSinceBoot: Int
    let bootID: String

    init(_ time: any TimeSource) {
        // Clamped so that no setting of the clock can overflow what follows.
        wall = min(max(time.wall, -1 << 40), 1 << 40)
        millisecondsSinceBoot = (time.sinceBoot * 1000).wholeSeconds
        bootID = time.bootID
    }

    fileprivate init(wall: Int, millisecondsSinceBoot: Int, bootID: String) {
        self.wall = wall
        self.millisecondsSinceBoot = millisecondsSinceBoot
        self.bootID = bootID
    }
}

/// How much of a lease is used up. Where the clocks disagree, the one that says more counts.
struct LeaseRecord: Sendable {
    /// How far the wall clock may step back, as it does when it is corrected.
    private static let toleranceSeconds: Int = 300

    private let seconds: Int
    /// The wall clock at `BeginLease`.
    private let renewed: Int
    private var elapsedMilliseconds: Int = 0
    /// Its wall time is the latest that was ever seen, so that small steps back do not add up.
    private(set) var saved: Moment

    init(lasting seconds: Int, from start: Moment) {
        self.seconds = seconds
        renewed = start.wall
        saved = start
    }

    /// Rounded up, so never 0.
    var secondsLeft: Int { seconds - elapsedMilliseconds / 1000 }

    /// Nil if it has expired by then.
    func advanced(to now: Moment) -> LeaseRecord? {
        let passed = now.millisecondsSinceBoot - (now.bootID == saved.bootID ? saved.millisecondsSinceBoot : 0)
        guard passed >= 0, now.wall >= saved.wall - Self.toleranceSeconds else { return nil }
        var record = self
        record.elapsedMilliseconds = max(elapsedMilliseconds + passed, (now.wall - renewed) * 1000)
        record.saved = Moment(
            wall: max(now.wall, saved.wall), millisecondsSinceBoot: now.millisecondsSinceBoot, bootID: now.bootID)
        return record.elapsedMilliseconds < seconds * 1000 ? record : nil
    }
}

extension LeaseRecord: JSONObject, JSONEncodable {
    init(from fields: inout Fields) throws(JSONError) {
        seconds = try fields.required("seconds")
        renewed = try fields.required("renewed")
        elapsedMilliseconds = try fields.required("elapsedMs")
        saved = try Moment(
            wall: fields.required("wall"), millisecondsSinceBoot: fields.required("sinceBootMs"),
            bootID: fields.required("boot"))
    }

    var json: JSON {
        JSON([
            "seconds": seconds, "renewed": renewed, "elapsedMs": elapsedMilliseconds, "wall": saved.wall,
            "sinceBootMs": saved.millisecondsSinceBoot, "boot": saved.bootID,
        ])
    }
}
