import Foundation
import KeystoreCryptography
import KeystorePEM
import KeystorePOSIX
import KeystoreText
import KeystoreX509
import TestSupport
import Testing

@testable import KeystoreAttestation

/// A place in the manifest of real devices' evidence, whose facts other tools worked out.
@dynamicMemberLookup
struct Sample {
    let value: Any?

    init(_ value: Any?) { self.value = value }

    init(file: String) throws { value = try JSONSerialization.jsonObject(with: Data(PublicData.read(file))) }

    static func all(_ kind: String) throws -> [Sample] { try Sample(file: "MANIFEST.json")[dynamicMember: kind].items }

    subscript(dynamicMember name: String) -> Sample { Sample((value as? [String: Any])?[name]) }

    var items: [Sample] { (value as? [Any] ?? []).map { Sample($0) } }
    var text: String { value as? String ?? "" }
    var number: Int? { value as? Int }
    var flag: Bool? { value as? Bool }
    var name: Comment { Comment(rawValue: self.file.text) }
    /// The kind of key, as `PublicHalf` describes it.
    var keyKind: String { text == "EC secp256r1" ? "P-256" : text }

    func unhexed() throws -> [UInt8] { try [UInt8](hex: text) }
    func decoded() throws -> [UInt8] { Array(try #require(Data(base64Encoded: text))) }
    func time() throws -> Int { Int(try #require(ISO8601DateFormatter().date(from: text)).timeIntervalSince1970) }
    func certificates() throws -> [[UInt8]] { try PEM.blocks("CERTIFICATE", in: PublicData.read(text)) }

    /// Of an endorsement certificate: its issuers are among the samples, and it is not signed with SHA-1.
    var leadsToMaker: Bool {
        !self.expected.chain_by_signature.items.isEmpty && self.expected.signature.text != "sha1_rsa"
    }

    var tpmIdentity: [String] { [self.manufacturer.text, self.model.text, self.version.text] }
}

extension TPMIdentity {
    var fields: [String] { [manufacturer, model, version] }
}

/// Nil if `body` accepts. Any error but a refusal is passed on.
func verdict(_ body: () throws -> Void) throws -> Refusal.Code? {
    do {
        try body()
        return nil
    } catch let refusal as Refusal {
        return refusal.code
    }
}

/// Lists the app that the evidence names, and has consulted a revocation list.
func listing(_ evidence: AndroidEvidence) -> AndroidPolicy {
    var policy = AndroidPolicy()
    let application = evidence.description.software.application ?? evidence.description.hardware.application
    policy.apps = (application?.signers ?? []).compactMap { AndroidApp($0.hex) }
    policy.revocations = .serials([])
    return policy
}

func trusting(_ files: [Sample]) throws -> TPMPolicy {
    var policy = TPMPolicy()
    policy.roots = try files.flatMap { try $0.certificates() }.map(Certificate.init)
    return policy
}
