import KeystoreAPI
import KeystoreAttestation
import KeystorePOSIX
import KeystoreTPMStructures
import KeystoreText
import KeystoreX509

/// The TPM's endorsement key, found as the TCG's EK Credential Profile lays it out.
struct EndorsementKey: Sendable {
    /// Where a certificate may lie, and the template of the key that it is for unless the chip holds another.
    private struct Profile {
        let index: UInt32
        let template: PublicArea

        /// The low range keeps a nonce and then a template after the certificate, and the high range only a template.
        var isLowRange: Bool { index < 0x01C0_0012 }
    }

    /// The quickest to derive come first. The order must never change, since the key that it picks is the machine's id.
    private static let profiles: [Profile] = [
        Profile(index: 0x01C0_000A, template: low(.p256(cipher: .aes128CFB, x: zeros(32), y: zeros(32)))),
        Profile(index: 0x01C0_0002, template: lowRSA),
        Profile(index: 0x01C0_0014, template: high(.p256(cipher: .aes128CFB))),
        Profile(
            index: 0x01C0_0016,
            template: high(
                .ecc(cipher: .aes256CFB, scheme: .null, curve: PublicArea.curveP384, kdf: .null, x: [], y: []))),
        Profile(index: 0x01C0_0012, template: high(rsa(2048, .aes128CFB))),
        Profile(index: 0x01C0_001C, template: high(rsa(3072, .aes256CFB))),
        Profile(index: 0x01C0_001E, template: high(rsa(4096, .aes256CFB))),
    ]
    private static let issuerIndices: ClosedRange<UInt32> = 0x01C0_0100...0x01C0_01FF
    private static let lowRSA: PublicArea = low(rsa(2048, .aes128CFB, modulus: zeros(256)))
    private static let attributes: PublicArea.Attributes = [
        .fixedTPM, .fixedParent, .sensitiveDataOrigin, .adminWithPolicy, .restricted, .decrypt,
    ]

    let area: PublicArea
    let certificates: [[UInt8]]
    private let template: PublicArea
    /// Spares deriving it again, which takes some chips seconds, until the TPM reboots.
    private var saved: [UInt8]

    /// Takes the first key that has a certificate, or without any the RSA one, which makers certify online.
    init(on link: Link) throws {
        let present = try link.context.handles(from: 0x01C0_0000)
        func read(_ index: UInt32) throws -> [UInt8]? {
            present.contains(index) ? try link.contents(ofIndex: index) : nil
        }
        var template = Self.lowRSA
        var certificates: [[UInt8]] = []
        for profile in Self.profiles {
            guard let leaf = try read(profile.index).flatMap({ Certificate.split($0).first }) else { continue }
            let own = try read(profile.index + (profile.isLowRange ? 2 : 1))
            template = try own.map(PublicArea.init(decoding:)) ?? profile.template
            if profile.isLowRange, let nonce = try read(profile.index + 1) {
                template.body = Self.body(template.body, with: nonce)
            }
            let issuers = try present.filter(Self.issuerIndices.contains).flatMap { try read($0) ?? [] }
            certificates = Array(([leaf] + Certificate.split(issuers)).prefix(EvidenceLimits.certificates))
            break
        }
        self.template = template
        self.certificates = certificates
        var area = template
        saved = try link.withTemporary({ try Self.derive(template, on: link, as: &area) }, link.context.save)
        self.area = area
    }

    /// Loads the key. The caller flushes it.
    mutating func load(on link: Link) throws -> Resource {
        if let key = try link.context.unlessRefused({ try link.context.restore(saved) }) { return key }
        var area = template
        let key = try Self.derive(template, on: link, as: &area)
        // Without a new copy it is only derived once more.
        saved = (try? link.context.save(key)) ?? saved
        return key
    }

    private static func derive(_ template: PublicArea, on link: Link, as area: inout PublicArea) throws -> Resource {
        do {
            let made = try link.context.createPrimary(
                template, in: .endorsement, session: .password)
            area = made.area
            return made.object
        } catch let error as TPMError where error.isWrongAuthorization {
            throw KeystoreError.unsupported(what: "TPM evidence while the endorsement hierarchy has a password")
        }
    }

    /// The nonce takes the place of the public part's first zeros.
    private static func body(_ body: PublicArea.Body, with nonce: [UInt8]) -> PublicArea.Body {
        func padded(_ size: Int) -> [UInt8] { Array((nonce + zeros(size)).prefix(size)) }
        return switch body {
        case .rsa(let cipher, let scheme, let bits, let exponent, _):
            .rsa(cipher: cipher, scheme: scheme, bits: bits, exponent: exponent, modulus: padded(256))
        case .ecc(let cipher, let scheme, let curve, let kdf, _, _):
            .ecc(cipher: cipher, scheme: scheme, curve: curve, kdf: kdf, x: padded(32), y: zeros(32))
        case .keyedHash: body
        }
    }

    /// The profile's policy A: PolicySecret of the endorsement hierarchy.
    private static func low(_ body: PublicArea.Body) -> PublicArea {
        PublicArea(
            body, attributes,
            authPolicy: [UInt8](hex: "837197674484b3f81a90cc8d46a5d724fd52d76e06520b64f2a1da1b331469aa") ?? [])
    }

    /// Its policy B, in the hash that goes with the key's strength.
    private static func high(_ body: PublicArea.Body) -> PublicArea {
        var area = PublicArea(body, attributes.union(.userWithAuth))
        let isStrong = area.cipher == .aes256CFB
        let policy =
            isStrong
            ? "b26e7d28d11a50bc53d882bcf5fd3a1a074148bb35d3b4e4cb1c0ad9bde419cacb47ba09699646150f9fc000f3f80e12"
            : "ca3d0a99a2b93906f7a3342414efcfb3a385d44cd1fd459089d19b5071c0b7a0"
        area.nameAlgorithm = isStrong ? .sha384 : .sha256
        area.authPolicy = [UInt8](hex: policy) ?? []
        return area
    }

    private static func rsa(_ bits: UInt16, _ cipher: Scheme, modulus: [UInt8] = []) -> PublicArea.Body {
        .rsa(cipher: cipher, scheme: .null, bits: bits, exponent: 0, modulus: modulus)
    }

    private static func zeros(_ count: Int) -> [UInt8] { Array(repeating: 0, count: count) }
}

extension Link {
    /// What an index holds, if it has been written and anyone or the owner may read it without risk to the lockout counter.
    fileprivate func contents(ofIndex handle: UInt32) throws -> [UInt8]? {
        guard let index = try context.resource(at: handle) else { return nil }
        defer { context.forget(index) }
        let area = try NVPublicArea(decoding: context.readPublic(ofIndex: index))
        let isOpen = area.attributes.isSuperset(of: [.authRead, .noDA])
        guard area.attributes.contains(.written),
            try isOpen || (area.attributes.contains(.ownerRead) && authorizeOwner())
        else { return nil }
        // Every TPM moves at least 512 bytes at a time.
        return try stride(from: 0, to: area.size, by: 512).flatMap { offset in
            try context.read(
                min(area.size - offset, 512), at: offset, from: index, as: isOpen ? index : .owner,
                session: isOpen ? .password : session)
        }
    }
}
