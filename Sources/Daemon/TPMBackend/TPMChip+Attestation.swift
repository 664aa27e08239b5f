import KeystoreAPI
import KeystoreAttestation
import KeystoreCore
import KeystoreCryptography
import KeystorePOSIX
import KeystoreTPMStructures
import SecretMemory

extension TPMChip {
    func endorsement(_ requester: Requester) throws -> (key: PublicArea, certificates: [[UInt8]]) {
        let found = try endorsementKey(requester)
        return (found.area, found.certificates)
    }

    func makeAttestationKey(_ requester: Requester) throws -> (secret: SecretBytes, area: PublicArea) {
        let authorization = try Random.secret(TPMKey.authorizationSize)
        let blob = try run(requester) { try $0.create(.attestationKey, authorization: authorization) }
        return (SecretBytes(joining: authorization, blob.encoded), blob.area)
    }

    func activate(_ credential: Credential, attestationKey: SecretBytes, _ requester: Requester) throws -> SecretBytes?
    {
        let attesting = try TPMKey(attestationKey, on: self)
        let found = try endorsementKey(requester)
        return try run(requester) { link in
            let key = try attesting.load(on: link)
            var endorsing = found
            defer { self.endorsed.withLock { [endorsing] in $0 = endorsing } }
            return try link.withTemporary({ try endorsing.load(on: link) }) { endorsementKey in
                func activate(_ session: Resource) throws -> SecretBytes? {
                    let first = try link.session
                    return try link.context.unlessRefused(by: \.blamesParameter) {
                        try link.context.activate(
                            credential, for: key, session: first, with: endorsementKey, session: session)
                    } ?? nil
                }
                guard !found.area.attributes.contains(.userWithAuth) else { return try activate(.password) }
                return try link.withSession(.policy) { policy in
                    try link.context.policySecret(of: .endorsement, on: policy, session: .password)
                    return try activate(policy)
                }
            }
        }
    }

    func certify(_ key: any OpenKey, attestationKey: SecretBytes, extraData: [UInt8], _ requester: Requester) throws
        -> Certification
    {
        guard let certified = key as? TPMKey else {
            throw KeystoreError.unsupported(what: "TPM evidence for a key outside the TPM")
        }
        let attesting = try TPMKey(attestationKey, on: self)
        return try run(requester) { link in
            try certified.checkPlatform(on: link)
            let key = try certified.load(on: link)
            let made = try link.withTemporary({ try attesting.loadBeside(on: link) }) { signer in
                try link.withSession(.hmac) { second in
                    try link.context.certify(
                        key, session: link.session, by: signer, session: second, extraData: extraData)
                }
            }
            return Certification(area: certified.area, info: made.info, signature: made.signature)
        }
    }

    private func endorsementKey(_ requester: Requester) throws -> EndorsementKey {
        if let known = endorsed.withLock({ $0 }) { return known }
        return try run(requester) { link in
            let found = try self.endorsed.withLock { $0 } ?? EndorsementKey(on: link)
            self.endorsed.withLock { $0 = found }
            return found
        }
    }
}
