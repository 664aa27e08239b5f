import KeystorePEM
import KeystoreX509

extension Certificate {
    /// Reads a chain from a stranger, within the limits on evidence.
    package static func chain(_ ders: [[UInt8]]) throws(Refusal) -> [Certificate] {
        try EvidenceLimits.check(size: ders.reduce(0) { $0 + $1.count }, certificates: ders.count)
        try require(!ders.isEmpty, .malformed, "there is no certificate")
        return try ders.enumerated().map { index, der throws(Refusal) in
            try reading("certificate \(index + 1)") { try Certificate(der: der) }
        }
    }

    func checkDates(at time: Int, as role: String) throws(Refusal) {
        try require(!hasExpired(at: time, as: role), .expired, "\(role) has expired")
    }

    /// Refuses dates that are wrong in any other way.
    func hasExpired(at time: Int, as role: String) throws(Refusal) -> Bool {
        guard let validity else { throw Refusal(.malformed, "the dates of \(role) cannot be read") }
        try require(time >= validity.lowerBound, .expired, "\(role) is not valid yet")
        return time > validity.upperBound
    }
}

extension PEM {
    /// Reads a file of evidence, in which a fault is a refusal.
    package static func blocks(_ label: String, in file: [UInt8]) throws(Refusal) -> [[UInt8]] {
        do {
            return try X509File.items(label, in: file)
        } catch {
            throw Refusal(.malformed, error.description)
        }
    }
}
