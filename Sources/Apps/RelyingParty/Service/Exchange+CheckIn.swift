import KeystoreCryptography
import KeystoreDeviceAuthn
import KeystoreJSON
import KeystoreLease

/// Leases for offline vaults, and revocations.
extension Exchange {
    func showLeaseIssuer() -> Response { Response(JSON(["issuer": Bytes(service.secrets.leaseKey.publicKey.der)])) }

    /// Only a tombstone yields a revocation. If an unknown key did, a restored database would wipe a fleet.
    func checkIn() throws -> Response {
        let claim = try CheckIn(json: request.json(), .ignoreUnknown)
        let refused = APIError(
            403, "The device's key is not known here, may not check in, or did not sign this.")
        guard let signature = claim.signature else {
            return try store.use { try revocation(for: claim, in: $0) } ?? Response(JSON([:]))
        }
        return try store.transaction { tables in
            guard case (var key, let identity)? = try tables.lockKey(claim.key) else {
                guard let response = try revocation(for: claim, in: tables) else { throw refused }
                return response
            }
            guard accept(signature, of: claim.message, by: &key),
                try objection(to: key, of: identity, in: tables) == nil
            else { throw refused }
            let offline = configuration.offline
            guard configuration.isEnabled, offline.isEnabled else {
                throw APIError(
                    403,
                    "This server gives no leases: \(configuration.isEnabled ? "offline" : "deviceauthn") is not enabled."
                )
            }
            let seconds = min(offline.windowSeconds, key.lastLogin + offline.policy.signInSeconds - tables.now)
            guard seconds > 0, key.lastLogin <= tables.latest else {
                throw APIError(
                    403, .refreshRequired,
                    "The device's last sign-in is too long ago (max_sign_in_age). Sign in with its key.")
            }
            if key.platform == .ios { try tables.update(key) }
            let lease = try Lease.issue(
                to: key.id.text, nonce: claim.nonce, at: tables.now, lasting: seconds, policy: offline.policy.json,
                with: service.secrets.leaseKey)
            return Response(JSON(["lease": lease]))
        }
    }

    /// Nil unless the key was removed. No signature is checked, so that no fault in one can spare a vault.
    private func revocation(for claim: CheckIn, in tables: Tables) throws -> Response? {
        guard try tables.key(claim.key)?.state == .removed else { return nil }
        let text = try Revocation.issue(
            to: claim.key.text, nonce: claim.nonce, at: tables.now, with: service.secrets.leaseKey)
        return Response(JSON(["revocation": text]))
    }
}
