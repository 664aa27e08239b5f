import KeystoreCBOR
import KeystoreCryptography
import KeystorePOSIX
import KeystoreTPMStructures
import KeystoreText
import KeystoreX509

/// An attestation object in WebAuthn's format `tpm`. Reading it proves nothing; `verify` does.
package struct TPMEvidence: Sendable {
    /// What the daemon says of a key. The TPM vouches only that whoever could use the key chose these words.
    package struct Claims: Equatable, Sendable {
        package let owner: String
        /// The key's policy and its `enforcedBy`, as JSON.
        package let policy: String
        package let enforcedBy: String

        package init(owner: String, policy: String, enforcedBy: String) {
            self.owner = owner
            self.policy = policy
            self.enforcedBy = enforcedBy
        }
    }

    private static let extensionName: String = "keystored"
    /// COSE's ES256, RS256 and RS1. The last is what Windows uses.
    private static let algorithms: [Int: (isRSA: Bool, hash: HashFunction)] = [
        -7: (false, .sha256), -257: (true, .sha256), -65_535: (true, .sha1),
    ]

    package let algorithm: Int
    package let area: PublicArea
    package let info: CertifyInfo
    package let key: PublicHalf
    package let clientKeyID: String
    private let object: AttestationObject
    private let signed: [UInt8]
    private let signature: [UInt8]

    package init(decoding bytes: [UInt8]) throws(Refusal) {
        object = try AttestationObject(decoding: bytes, format: "tpm")
        let statement = object.statement
        guard statement["ver"] == CBOR("2.0"), case .integer(let algorithm) = statement["alg"],
            let signature = statement["sig"]?.bytes,
            let signed = statement["certInfo"]?.bytes
        else { throw Refusal(.malformed, "attStmt lacks ver 2.0, alg, sig or certInfo") }
        self.algorithm = algorithm
        self.signature = signature
        self.signed = signed
        info = try reading("certInfo, a TPM's statement that it holds a key,") { try CertifyInfo(decoding: signed) }
        let area = try reading("pubArea") {
            try statement["pubArea"]?.bytes.map(PublicArea.init(decoding:))
        }
        self.area = area
        key = try reading("pubArea's key") { area.key }
        clientKeyID = try sha256(key.der).hex
    }

    package var tpm: TPMIdentity? { TPMIdentity(object.chain[0]) }

    /// What the attestation key's certificate says. Nil for one from release 0.1.0.
    package var machine: MachineID? { AttestationKeyTerms(object.chain[0]).machine }

    /// With `provenance`, what `TPMPolicy.checkStanding` takes, so that later settings can be applied to the key.
    package var endorsementChain: [String] { AttestationKeyTerms(object.chain[0]).endorsement }
    package var provenance: Provenance { Provenance([.issuer: AttestationKeyTerms(object.chain[0]).issuers]) }

    package var claims: Claims? {
        guard let claims = object.data.extensions?[Self.extensionName], let owner = claims["owner"]?.string,
            let policy = claims["policy"]?.string, let enforcedBy = claims["enforcedBy"]?.string
        else { return nil }
        return Claims(owner: owner, policy: policy, enforcedBy: enforcedBy)
    }

    /// Checks that the statement holds together and is about this challenge. It says nothing of who signed it.
    package func verifyStatement(challenge: [UInt8]) throws(Refusal) {
        guard let (isRSA, hash) = Self.algorithms[algorithm], let signer = object.chain[0].key, signer.isRSA == isRSA
        else {
            throw Refusal(.malformed, "the algorithm \(algorithm) is unknown, or not that of the attestation key")
        }
        try require(
            signer.isValid(signature: signature, for: signed, hash: hash), .badSignature,
            "the attestation key did not sign certInfo")
        try require(
            info.extraData == (try? hash.hash(object.data.encoded + challenge)), .wrongChallenge,
            "the evidence was made for another challenge, or its authData was changed")
        try require(info.name == (try? area.name()), .badSignature, "the TPM certified another key than pubArea")
        try require(
            object.credential.key == key, .unsuitableKey, "the credential is not the key that the TPM certified")
    }

    /// `issuer` is this server's own certificate for attestation keys. With no `identity`, any of its identities will do.
    package func verify(
        challenge: [UInt8], scope: String, issuer: Certificate?, identity: String?, under policy: TPMPolicy
    ) throws(Refusal) {
        try verifyStatement(challenge: challenge)
        try area.checkBoundToTPM(as: "the key")
        try require(!area.attributes.contains(.restricted), .unsuitableKey, "the key is a restricted one")
        let certificate = object.chain[0]
        try require(
            certificate.isSigned(by: issuer?.key) && !certificate.isAuthority
                && object.chain.dropFirst().allSatisfy { $0.der == issuer?.der },
            .untrustedRoot, "the statement is sound, but this server did not certify its attestation key")
        try require(Self.algorithms[algorithm]?.hash != .sha1, .badSignature, "the statement is signed with SHA-1")
        try require(
            object.data.relyingPartyHash == sha256(scope.utf8), .wrongScope,
            "the evidence was made for another scope than \(scope)")
        let terms = AttestationKeyTerms(certificate)
        if let identity {
            try require(
                terms.identity == sha256(identity.utf8).hex, .wrongIdentity,
                "the attestation key was certified for another identity")
        }
        try require(
            !terms.isRelaxed || policy.isRelaxed, .development,
            "the attestation key was certified without a TPM maker's root" + Refusal.waiver)
        try policy.checkStanding(of: terms.endorsement, provenance)
        try require(
            area.attributes.contains(.sign) && !key.isRSA, .unsuitableKey, "the key is not an EC key that can sign")
        try require(object.credential.id.hex == clientKeyID, .malformed, "the credential's id is not the key's")
    }

    /// Makes evidence. `certify` has the TPM sign the given extraData with an ES256 attestation key.
    package static func encode(
        key: PublicHalf, claims: Claims, isUserPresent: Bool, scope: String, challenge: [UInt8],
        certificates: [[UInt8]],
        certify: ([UInt8]) throws -> Certification
    ) throws -> [UInt8] {
        let words = CBOR([
            "owner": CBOR(claims.owner), "policy": CBOR(claims.policy), "enforcedBy": CBOR(claims.enforcedBy),
        ])
        let data = try AuthenticatorData.encode(
            relyingParty: scope, user: isUserPresent ? .present : .unseen, key: key,
            extensions: .map([CBOR.Pair(key: CBOR(extensionName), value: words)]))
        let made = try certify(sha256(data + challenge))
        let statement = CBOR([
            "alg": .integer(-7), "sig": .bytes(made.signature), "ver": CBOR("2.0"),
            "x5c": .array(certificates.map(CBOR.bytes)),
            "pubArea": .bytes(made.area.encoded), "certInfo": .bytes(made.info),
        ])
        return CBOR(["fmt": CBOR("tpm"), "attStmt": statement, "authData": .bytes(data)]).encoded
    }
}

/// What TPM2_Certify gives, with the public area that it is about.
package struct Certification: Sendable {
    let area: PublicArea
    package let info: [UInt8]
    /// DER.
    package let signature: [UInt8]

    package init(area: PublicArea, info: [UInt8], signature: [UInt8]) {
        self.area = area
        self.info = info
        self.signature = signature
    }
}
