import DBus
import KeystorePOSIX
import SecretMemory

/// The backend of the Secret portal, which gives each sandboxed app a key of its own.
extension Provider {
    /// For one app.
    private static let mostWrites: Int = 8

    /// The descriptor is the app's, which can keep a write to it waiting for ever. So that is made in the background.
    func retrieveSecret(_ request: Request) throws -> [BusValue]? {
        guard (try? bus.owner(of: Names.portal)) == request.call.sender else {
            throw ServiceError(.accessDenied, "Only \(Names.portal) may ask for an app's key. Ask through it.")
        }
        let app = request.string(1)
        guard let output = request.arguments[2]?.descriptor else {
            throw ServiceError(.invalidArguments, "The call has no descriptor to write to.")
        }
        guard portalWrites[app, default: 0] < Self.mostWrites else {
            throw ServiceError(.limitsExceeded, "The app has not read the keys that it asked for before.")
        }
        let key = try keyring.portalKey(of: app)
        // It is taken out on the provider's thread, where alone it may be released.
        let call = Guarded<BusCall?>(request.call)
        try background.run {
            let isWritten = (try? output.write(key)) != nil
            return { provider in
                provider.portalWrites[app] = provider.portalWrites[app].flatMap { $0 > 1 ? $0 - 1 : nil }
                guard let call = call.withLock({ $0.take() }) else { return }
                // The portal's responses are 0 for success, and 2 for a failure.
                try provider.bus.reply(to: call, [.uint32(isWritten ? 0 : 2), .dictionary([:])])
            }
        }
        portalWrites[app, default: 0] += 1
        return nil
    }
}
