import KeystoreAPI
import KeystoreCryptography
import KeystoreJSON
import KeystorePOSIX

/// What the store keeps of a guard, which turns a weak secret into a strong one a limited number of times.
struct GuardRecord: Sendable {
    enum Mechanism: Sendable {
        /// An NV index counts, and the TPM releases the strong secret. Only the chip can read these bytes.
        case tpm(slot: [UInt8], sealed: [UInt8])
        /// The store counts. The strong secret is derived, and `check` tells whether it is the right one.
        case daemon(Argon2id, check: [UInt8])
    }

    /// When the last wrong guess was made, on a clock that nobody can set.
    struct FailureTime: Sendable {
        let bootID: String
        let secondsSinceBoot: Int
    }

    /// From this failure on, the next guess has to wait.
    private static let firstDelayedFailure: Int = 5

    /// Random, and so also the guard's identity.
    let salt: [UInt8]
    let mechanism: Mechanism
    let limit: Int
    /// Wrong guesses in a row. For a TPM guard this is a copy of the chip's count.
    private(set) var failures: Int = 0
    private var lastFailure: FailureTime?

    init(salt: [UInt8], mechanism: Mechanism, limit: Int) {
        self.salt = salt
        self.mechanism = mechanism
        self.limit = limit
    }

    var attemptsLeft: Int { max(limit - failures, 0) }

    var enforcer: Enforcer { slot == nil ? .daemon : .tpm }

    var slot: [UInt8]? {
        if case .tpm(let slot, _) = mechanism { slot } else { nil }
    }

    func with(failures: Int, at time: any TimeSource) -> GuardRecord {
        var record = self
        record.failures = failures
        record.lastFailure =
            failures == 0 ? nil : FailureTime(bootID: time.bootID, secondsSinceBoot: time.sinceBoot.wholeSeconds)
        return record
    }

    /// How long the next guess must still wait, if at all. After a reboot the delay counts from the boot.
    func retrySeconds(delays: [Int], at time: any TimeSource) -> Int? {
        guard attemptsLeft > 0, failures >= Self.firstDelayedFailure, let lastFailure,
            let delay = delays.prefix(failures - Self.firstDelayedFailure + 1).last
        else { return nil }
        let waited =
            time.sinceBoot.wholeSeconds - (lastFailure.bootID == time.bootID ? lastFailure.secondsSinceBoot : 0)
        return waited < delay ? delay - max(waited, 0) : nil
    }
}

extension GuardRecord: JSONObject, JSONEncodable {
    init(from fields: inout Fields) throws(JSONError) {
        salt = try fields.required("salt", as: Bytes.self).array
        limit = try fields.required("limit")
        failures = try fields.required("failures")
        if let bootID = try fields.optional("failedInBoot", as: String.self) {
            lastFailure = FailureTime(bootID: bootID, secondsSinceBoot: try fields.required("failedAt"))
        }
        if let slot = try fields.optional("slot", as: Bytes.self) {
            mechanism = .tpm(slot: slot.array, sealed: try fields.required("sealed", as: Bytes.self).array)
        } else {
            let costs = try fields.required("argon2id", as: [Int].self).compactMap { UInt32(exactly: $0) }
            guard costs.count == 3 else { throw .expected("three costs") }
            mechanism = .daemon(
                Argon2id(memoryKiB: costs[0], passes: costs[1], lanes: costs[2]),
                check: try fields.required("check", as: Bytes.self).array)
        }
    }

    var json: JSON {
        let particular =
            switch mechanism {
            case .tpm(let slot, let sealed): JSON(["slot": Bytes(slot), "sealed": Bytes(sealed)])
            case .daemon(let costs, let check):
                JSON(["argon2id": [costs.memoryKiB, costs.passes, costs.lanes].map { Int($0) }, "check": Bytes(check)])
            }
        return JSON([
            "salt": Bytes(salt), "limit": limit, "failures": failures, "failedInBoot": lastFailure?.bootID,
            "failedAt": lastFailure?.secondsSinceBoot, "slot": particular["slot"], "sealed": particular["sealed"],
            "argon2id": particular["argon2id"], "check": particular["check"],
        ])
    }
}
