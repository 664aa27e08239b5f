import KeystoreCryptography
import KeystoreJSON
import KeystorePOSIX
import KeystoreText
import KeystoreX509

/// What a server asks of Android evidence.
package struct AndroidPolicy: Sendable {
    /// SHA-256 of the SubjectPublicKeyInfo of Google's two root keys: RSA-4096, and P-384 from 2026.
    var rootKeyIDs: Set<String> = [
        "feb2ea7551ee316ed4bb443c8293b884dbfdea40b603ee3e4f4a897e4580fbae",
        "3ee44512a1af2beb39c889490c60ea3f82e43f5d5a5532f5ab9419f676cd07ec",
    ]
    package var apps: [AndroidApp] = []
    package var allowsExpiredFactoryCertificates: Bool = false
    package var revocations: AndroidRevocations = .notChecked
    /// For development: waives the root, the dates, the security level, the boot state, and that there are lists.
    package var isRelaxed: Bool = false

    package init() {}

    /// What can change after a key is enrolled: the apps, the revocation list and the waiver of dates.
    ///
    /// A key with no provenance may belong to any of `formerApps`, so it stands while all of those are listed.
    package func checkStanding(of serials: [[UInt8]], _ provenance: Provenance, formerApps: [AndroidApp] = [])
        throws(Refusal)
    {
        try revocations.check(serials)
        let isListed =
            provenance.words.isEmpty
            ? !formerApps.isEmpty && formerApps.allSatisfy(apps.contains) : apps.contains { $0.matches(provenance) }
        try require(
            isListed || (isRelaxed && apps.isEmpty), .wrongApp,
            "the key belongs to an app that is not in android_app_ids")
        guard !isRelaxed else { return }
        if case .notChecked = revocations {
            throw Refusal(.revocationUnavailable, "android_revocation_list is not set")
        }
        if !provenance[.expired].isEmpty {
            try checkAllowsExpiry("a factory certificate had expired when the key was enrolled")
        }
    }

    fileprivate func checkAllowsExpiry(_ fault: String) throws(Refusal) {
        try require(
            allowsExpiredFactoryCertificates, .expired,
            "\(fault), and android_allow_expired_factory_certificates is off")
    }
}

/// A key attestation chain, leaf first. Reading it proves nothing; `verify` does.
package struct AndroidEvidence: Sendable {
    package let chain: [Certificate]
    package let description: KeyDescription

    package init(chain ders: [[UInt8]]) throws(Refusal) {
        let chain = try Certificate.chain(ders)
        self.chain = chain
        description = try reading("the first certificate's key description") {
            try chain[0].value(of: KeyDescription.id).map(KeyDescription.init)
        }
    }

    package var clientKeyID: String { chain[0].keyID }

    /// Whether its attestation key was put in at the factory, and not provisioned over the network.
    package var isFromFactory: Bool {
        chain.count > 2 && (try? chain[chain.count - 2].subject.attributes())?[.serialNumber] != nil
    }

    /// Whether the key needs the user, as a `platform` key must. One authentication may serve for a set time.
    package func needsUser(under policy: AndroidPolicy) -> Bool {
        lists(policy).contains { $0.authenticators ?? 0 != 0 }
            && !lists(policy).contains(where: \.needsNoAuthentication)
    }

    package func verify(challenge: [UInt8], under policy: AndroidPolicy, at time: Int) throws(Refusal) {
        try verifyChain(under: policy, at: time)
        try require(description.challenge == challenge, .wrongChallenge, "the evidence was made for another challenge")
        guard case .ec = chain[0].key?.numbers else {
            throw Refusal(.unsuitableKey, "the key is not an EC key on P-224 to P-521")
        }
        try require(
            policy.isRelaxed || (description.attestationLevel != .software && description.keyMintLevel != .software),
            .notHardware,
            "the key or its attestation is at the security level Software" + Refusal.waiver)
        try require(
            lists(policy).compactMap(\.origin).first == 0, .unsuitableKey,
            "the hardware does not say that it generated the key")
        if !policy.isRelaxed {
            guard let boot = description.hardware.rootOfTrust else {
                throw Refusal(.insecureBoot, "the hardware does not say how it booted" + Refusal.waiver)
            }
            try require(boot.isLocked, .insecureBoot, "the bootloader is unlocked" + Refusal.waiver)
            try require(
                boot.bootState == 0, .insecureBoot, "the boot was not verified by the device's maker" + Refusal.waiver)
        }
        try policy.checkStanding(of: chain.map(\.serial), provenance(at: time))
    }

    package func provenance(at time: Int) -> Provenance {
        let application = description.software.application ?? description.hardware.application
        let expired = chain.dropFirst().dropLast().filter { $0.validity?.contains(time) != true }
        // An empty name marks a key of no app, which must not pass for one with no provenance.
        return Provenance([
            .package: (application?.packages ?? []).map { Array($0.utf8).hex } + [""],
            .signer: application?.signers.map(\.hex) ?? [], .expired: expired.map(\.serial.hex),
        ])
    }

    private func lists(_ policy: AndroidPolicy) -> [Authorizations] {
        [description.hardware] + (policy.isRelaxed ? [description.software] : [])
    }

    /// Real chains have issuers that are no CAs and names that do not match, so only signatures link them.
    private func verifyChain(under policy: AndroidPolicy, at time: Int) throws(Refusal) {
        // An attested key can sign anything, a certificate with a forged description included.
        try require(
            !chain.dropFirst().contains { $0.has(KeyDescription.id) }, .malformed,
            "the chain goes on below an attested key, whose holder could have written the rest")
        let root = chain[chain.count - 1]
        // A root signs itself, so it could be repeated to pass for the certificate under the root.
        try require(
            !chain.dropLast().contains { $0.keyID == root.keyID }, .malformed,
            "the chain has its root's key more than once")
        try require(
            policy.isRelaxed || (chain.count > 1 && policy.rootKeyIDs.contains(root.keyID)), .untrustedRoot,
            "the chain does not end in one of Google's attestation root keys" + Refusal.waiver)
        for (index, (certificate, issuer)) in zip(chain, chain.dropFirst() + [root]).enumerated() {
            try require(
                certificate.isSigned(by: issuer.key), .badSignature,
                "the signature of certificate \(index + 1) is wrong")
        }
        guard !policy.isRelaxed else { return }
        for (index, certificate) in chain.enumerated().dropFirst().dropLast() {
            let role = "certificate \(index + 1)"
            if !isFromFactory {
                try certificate.checkDates(at: time, as: role)
            } else if try certificate.hasExpired(at: time, as: "factory \(role)") {
                try policy.checkAllowsExpiry("factory \(role) has expired")
            }
        }
    }
}

/// An entry of `android_app_ids`.
package struct AndroidApp: Equatable, Sendable {
    package static let forms: String = "the SHA-256 of its signing certificate, its package name, or PACKAGE:SHA-256"

    package let package: String?
    /// Without it, any app can give itself the package's name.
    package let signer: String?

    /// Reads a signing certificate's SHA-256 (with or without colons), a package name, or `PACKAGE:SHA-256`.
    package init?(_ text: String) {
        var parts = text.split(separator: ":")
        package = parts.first?.contains(".") == true ? String(parts.removeFirst()) : nil
        signer = parts.isEmpty ? nil : parts.joined().lowercased()
        guard signer.map({ $0.utf8.count == 64 && $0.allSatisfy(\.isHexDigit) }) ?? (package != nil) else { return nil }
    }

    /// What `init` reads.
    package var text: String { [package, signer].compactMap(\.self).joined(separator: ":") }

    fileprivate func matches(_ provenance: Provenance) -> Bool {
        (package.map { provenance[.package].contains(Array($0.utf8).hex) } ?? true)
            && (signer.map(provenance[.signer].contains) ?? true)
    }
}
