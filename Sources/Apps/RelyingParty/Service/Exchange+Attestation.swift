import KeystoreAPI
import KeystoreAttestation
import KeystoreCryptography
import KeystoreDeviceAuthn
import KeystoreJSON
import KeystorePOSIX
import KeystoreTPMStructures
import KeystoreText
import KeystoreX509

/// From a device's evidence to a key that may be enrolled.
extension Exchange {
    private static let relaxedSeconds: Int = 30 * 86_400

    private struct Attested {
        let platform: DeviceKey.Platform
        let id: String
        let key: PublicHalf?
        let chain: [String]
        let provenance: Provenance
        let needsUser: Bool
        var machine: MachineID?
    }

    func certifyAttestationKey() throws -> Response {
        let identity = try signedInSession().identity
        let endorsement = try Endorsement(json: request.json(), .ignoreUnknown)
        do {
            return Response(
                try configuration.trust.certify(
                    endorsement, for: identity.id.text, by: service.secrets, at: Clocks.wall))
        } catch let refusal as Refusal {
            // The enrolment ends here. Its machine is not named, since to show an endorsement key proves nothing.
            log("enrolment", Attempt(.deviceKey, by: identity.id, cause: refusal.code.rawValue))
            throw APIError(400, .attestationRefused, "The TPM is refused (\(refusal.code.rawValue)): \(refusal).")
        }
    }

    func attestedKey(_ registration: Registration, _ nonce: Nonce, for identity: UUID) throws -> DeviceKey {
        let challenge = try nonce.attestationChallenge(transportKey: registration.transportKey)
        let now = Clocks.wall
        do {
            return try configuration.trust.judging { trust in
                let attested = try verify(registration.evidence, challenge, identity, under: trust, at: now)
                // With one encoding for each key, one key cannot have two ids.
                guard let key = attested.key, case let id = try KeyID(publicKey: key.der),
                    id.text == attested.id
                else { throw Refusal(.unsuitableKey, "the key is not in its usual encoding") }
                guard attested.needsUser || registration.verification != .platform else {
                    throw Refusal(.unsuitableKey, "the key does not need its user, as a platform key must")
                }
                return DeviceKey(
                    id: id, identity: identity, name: registration.name, platform: attested.platform,
                    verification: registration.verification, publicKey: key, chain: attested.chain,
                    provenance: attested.provenance, machine: attested.machine,
                    relaxedUntil: trust.isRelaxed ? now + Self.relaxedSeconds : nil, created: now, lastLogin: now)
            }
        } catch let refusal as Refusal {
            throw FlowMessage(code: refusal.code.rawValue, "The attestation is refused: \(refusal).")
        }
    }

    private func verify(
        _ evidence: Registration.Evidence, _ challenge: [UInt8], _ identity: UUID, under trust: Trust, at time: Int
    ) throws(Refusal) -> Attested {
        switch evidence {
        case .android(let chain):
            let evidence = try AndroidEvidence(chain: chain)
            try evidence.verify(challenge: challenge, under: trust.android, at: time)
            return Attested(
                platform: .android, id: evidence.clientKeyID, key: evidence.chain[0].key,
                chain: evidence.chain.map(\.serial.hex), provenance: evidence.provenance(at: time),
                needsUser: evidence.needsUser(under: trust.android))
        case .ios(let bytes):
            let evidence = try AppAttestEvidence(decoding: bytes)
            try evidence.verify(challenge: challenge, under: trust.apple, at: time)
            // App Attest says nothing of the user. That is the app's word, and why its first factor is an opt-in.
            return Attested(
                platform: .ios, id: evidence.clientKeyID, key: evidence.key, chain: [], provenance: evidence.provenance,
                needsUser: true)
        case .tpm(let bytes):
            let evidence = try TPMEvidence(decoding: bytes)
            try evidence.verify(
                challenge: challenge, scope: trust.scope, issuer: service.secrets.attestationIssuer.certificate,
                identity: identity.text, under: trust.tpm)
            // Otherwise a revoked machine would enrol with a certificate that it got long ago.
            guard let machine = evidence.machine else {
                throw Refusal(.expired, "the attestation key's certificate names no machine, and must be issued anew")
            }
            let policy = evidence.claims.flatMap {
                try? Policy(json: JSON(stored: Array($0.policy.utf8)), .ignoreUnknown)
            }
            return Attested(
                platform: .linux, id: evidence.clientKeyID, key: evidence.key, chain: evidence.endorsementChain,
                provenance: evidence.provenance,
                needsUser: policy?.authentication.map {
                    $0.validSeconds == 0 && $0.methods.allSatisfy(AuthenticationMethod.verifying.contains)
                } ?? false, machine: machine)
        }
    }
}

extension Trust {
    /// The answer to a TPM's endorsement, which only that TPM can open.
    package func certify(
        _ endorsement: Endorsement, for identity: String, by secrets: ServerSecrets, at time: Int
    ) throws -> AttestationKeyCredential {
        let made = try judging { trust in
            try secrets.attestationIssuer.certify(
                attestationKey: endorsement.attestationKey, endorsementKey: endorsement.endorsementKey,
                endorsementCertificates: endorsement.endorsementCertificates, for: identity, under: trust.tpm, at: time)
        }
        return AttestationKeyCredential(
            scope: scope, credentialBlob: made.credential.blob, encryptedSecret: made.credential.encryptedSeed,
            sealedCertificates: made.sealed)
    }
}
