import Cryptography
import DeviceAuthn
import JSON
import Lease
import POSIX

/// Leases for offline vaults, and revocations.
extension Exchange {
    func showLeaseIssuer() -> Response { Response(JSON(["issuer": Bytes(service.secrets.leaseKey.publicKey.der)])) }

    /// Only a tombstone yields a revocation. If an unknown key did, a restored database would wipe a fleet.
    func checkIn() throws -> Response {
        let claim: CheckIn = try CheckIn(json: request.json(), .ignoreUnknown)
        let refused: APIError = APIError(
            403, "The device's key is not known here, may not check in, or did not sign this.")
        guard let signature: [UInt8] = claim.signature else {
            let isRemoved: Bool = try store.use { try $0.key(claim.key) }?.state == .removed
            return try isRemoved ? revocation(for: claim) : Response(JSON([:]))
        }
        return try store.transaction { tables in
            guard var key: DeviceKey = try tables.lockKey(claim.key)?.key ?? tables.key(claim.key),
                accept(signature, of: claim.message, by: &key)
            else { throw refused }
            guard key.state != .removed else { return try revocation(for: claim) }
            guard key.state == .confirmed, isStillTrusted(key, at: tables.now) else { throw refused }
            let offline: Offline = configuration.offline
            guard configuration.isEnabled, offline.isEnabled else {
                throw APIError(403, "This server gives no leases.")
            }
            let seconds: Int = min(offline.windowSeconds, key.lastLogin + offline.policy.signInSeconds - tables.now)
            guard seconds > 0 else {
                throw APIError(
                    403, .refreshRequired, "The device's last sign-in is too long ago. Sign in with its key.")
            }
            if key.platform == .ios { try tables.update(key) }
            let lease: String = try Lease.issue(
                to: key.id.text, nonce: claim.nonce, at: tables.now, lasting: seconds, policy: offline.policy.json,
                with: service.secrets.leaseKey)
            return Response(JSON(["lease": lease]))
        }
    }

    private func revocation(for claim: CheckIn) throws -> Response {
        let text: String = try Revocation.issue(
            to: claim.key.text, nonce: claim.nonce, at: Clocks.wall, with: service.secrets.leaseKey)
        return Response(JSON(["revocation": text]))
    }
}
