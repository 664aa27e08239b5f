import KeystoreJSON

/// The daemon's account of itself.
public struct Status: Codable, Hashable, Sendable {
    /// The chip, as it names itself.
    public struct TPM: Codable, Hashable, Sendable {
        /// Who made it.
        public let manufacturer: String
        /// The version of its firmware.
        public let firmware: String
        /// What the daemon does itself that a better chip would do, and why. Each is a sentence.
        public let shortcomings: [String]

        package init(manufacturer: String, firmware: String, shortcomings: [String]) {
            self.shortcomings = shortcomings
            self.manufacturer = manufacturer
            self.firmware = firmware
        }
    }

    /// The daemon's release.
    public let version: String
    /// What protects the store.
    public let backend: BackendKind
    /// Who the daemon takes the caller to be.
    public let owner: String
    /// The algorithms that this machine has, each with its security levels, the best first.
    public let algorithms: [Algorithm: [SecurityLevel]]
    /// Set on the `tpm` backend, once the chip has answered.
    public let tpm: TPM?
    /// What is wrong and what to do about it. Nil when all is well.
    public let problem: String?
    /// False on a kernel without `SO_PEERPIDFD` (before 6.5), where a reused pid could make one app pass for another.
    public let appIsolationIsExact: Bool

    package init(
        version: String, backend: BackendKind, owner: String, algorithms: [Algorithm: [SecurityLevel]], tpm: TPM?,
        problem: String?, appIsolationIsExact: Bool
    ) {
        self.appIsolationIsExact = appIsolationIsExact
        self.version = version
        self.backend = backend
        self.owner = owner
        self.algorithms = algorithms
        self.tpm = tpm
        self.problem = problem
    }
}

extension Status: JSONObject, JSONEncodable {
    package init(from fields: inout Fields) throws(JSONError) {
        version = try fields.required("version")
        backend = try fields.required("backend")
        owner = try fields.required("owner")
        algorithms = try fields.required("algorithms", as: [String: [SecurityLevel]].self).reduce(into: [:]) {
            $0[Algorithm(rawValue: $1.key)] = $1.value
        }
        tpm = try fields.optional("tpm")
        problem = try fields.optional("problem")
        appIsolationIsExact = try fields.optional("appIsolation") == "exact"
    }

    package var json: JSON {
        let levels = algorithms.reduce(into: [:]) { $0[$1.key.rawValue] = $1.value }
        return JSON([
            "version": version, "backend": backend, "owner": owner, "algorithms": levels, "tpm": tpm,
            "problem": problem, "appIsolation": appIsolationIsExact ? "exact" : "bestEffort",
        ])
    }
}

extension Status.TPM: JSONObject, JSONEncodable {
    package init(from fields: inout Fields) throws(JSONError) {
        manufacturer = try fields.required("manufacturer")
        firmware = try fields.required("firmware")
        shortcomings = try fields.optional("shortcomings") ?? []
    }

    package var json: JSON {
        JSON([
            "manufacturer": manufacturer, "firmware": firmware,
            "shortcomings": shortcomings.isEmpty ? nil : shortcomings,
        ])
    }
}
