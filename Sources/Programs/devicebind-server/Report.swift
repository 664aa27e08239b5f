import CommandKit
import KeystoreAttestation
import KeystoreCryptography
import KeystoreJSON
import KeystorePOSIX
import KeystoreTPMStructures
import KeystoreText
import KeystoreX509

/// What a piece of evidence says, and the verdict on it. Of refused evidence, the rest is only its own claim.
struct Report {
    private var clientKeyID: String?
    private var facts: [JSON.Member] = []
    private var warnings: [String] = []
    private var proof: String = ""

    mutating func warn(_ applies: Bool, _ warning: String) {
        if applies { warnings.append(warning) }
    }

    mutating func add(_ object: JSON) { facts += object.members }

    mutating func describe(_ evidence: AndroidEvidence, under policy: AndroidPolicy) {
        let description = evidence.description
        let boot = description.hardware.rootOfTrust
        let application =
            description.software.application ?? description.hardware.application
        let bootStates = [0: "verified", 1: "self_signed", 2: "unverified", 3: "failed"]
        clientKeyID = evidence.clientKeyID
        proof =
            policy.isRelaxed
            ? ""
            : "the key was made in the secure hardware of an Android device that is locked "
                + "and booted its maker's system"
        add(
            JSON([
                "key": evidence.chain[0].key?.description, "challenge": description.challenge.hex,
                "attestation_version": description.attestationVersion,
                "attestation_level": description.attestationLevel.word,
                "keymint_version": description.keyMintVersion, "keymint_level": description.keyMintLevel.word,
                "factory_provisioned": evidence.isFromFactory, "device_locked": boot?.isLocked,
                "boot_state": boot.map { bootStates[$0.bootState] ?? "unknown" }, "packages": application?.packages,
                "signers": application?.signers.map(\.hex), "user_verification": evidence.needsUser(under: policy),
                "verification_lasts_seconds": description.hardware.authenticationTimeout
                    ?? description.software.authenticationTimeout,
                "unlocked_device_required": description.hardware.needsUnlockedDevice
                    || description.software.needsUnlockedDevice,
                "created": (description.hardware.created ?? description.software.created).map(Timestamp.format),
            ]))
    }

    mutating func describe(_ evidence: AppAttestEvidence, under policy: ApplePolicy) {
        clientKeyID = evidence.clientKeyID
        proof =
            policy.isRelaxed
            ? "" : "the key is in the Secure Enclave of an Apple device, and belongs to the app with this id's hash"
        add(
            JSON([
                "key": evidence.key?.description, "apple_key_id": evidence.appleKeyID.hex,
                "app_id_hash": evidence.appIDHash.hex,
                "environment": evidence.isDevelopment ? "development" : "production",
            ]))
    }

    mutating func describe(_ evidence: TPMEvidence, challenge: [UInt8], under policy: TPMPolicy) {
        clientKeyID = evidence.clientKeyID
        proof =
            policy.isRelaxed
            ? ""
            : "the key was made in a TPM and cannot leave it; not which program holds it, "
                + "how the machine booted, or the claimed_ lines"
        warn(
            evidence.machine == nil,
            "the attestation key's certificate names no machine, so 'serve' would not enrol this key")
        add(
            JSON([
                "key": evidence.key.description, "algorithm": evidence.algorithm,
                "statement_signed": (try? evidence.verifyStatement(challenge: challenge)) != nil,
                "attributes": "0x" + evidence.area.attributes.rawValue.bigEndianBytes.hex,
                "name": evidence.info.name.hex,
                "extra_data": evidence.info.extraData.hex, "tpm_manufacturer": evidence.tpm?.manufacturer,
                "tpm_model": evidence.tpm?.model, "tpm_version": evidence.tpm?.version,
                "machine_id": evidence.machine?.text, "claimed_owner": evidence.claims?.owner,
                "claimed_policy": evidence.claims?.policy, "claimed_enforced_by": evidence.claims?.enforcedBy,
            ]))
    }

    func print(_ refusal: Refusal?, asJSON: Bool) throws(SystemError) {
        let proves = refusal == nil && !proof.isEmpty ? proof : nil
        let verdict = JSON([
            "accepted": refusal == nil, "client_key_id": clientKeyID?.json ?? .null, "code": refusal?.code.rawValue,
            "reason": refusal?.description, "proves": proves, "facts": JSON.object(facts), "warnings": warnings,
        ])
        var rows = [
            refusal.map { ["Refused", "\($0) (\($0.code.rawValue))"] } ?? [
                "Accepted", proves ?? "for development only",
            ]
        ]
        rows += clientKeyID.map { [["client_key_id", $0]] } ?? []
        rows += facts.map { [$0.name, (try? String(json: $0.value, .ignoreUnknown)) ?? $0.value.text] }
        try Descriptor.standardOutput.write(
            asJSON ? verdict.line : Table.text(rows + warnings.map { ["Warning", $0] }))
    }
}

extension KeyDescription.Level {
    fileprivate var word: String {
        switch self {
        case .software: "software"
        case .trustedEnvironment: "tee"
        case .strongBox: "strongbox"
        }
    }
}
