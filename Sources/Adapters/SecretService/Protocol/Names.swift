/// The names that the Secret Service API and the portal fix.
package enum Names {
    package static let bus: String = "org.freedesktop.secrets"
    /// This provider has this one too, by which a command knows it.
    static let own: String = "io.keystored.SecretService"

    static let service: String = "org.freedesktop.Secret.Service"
    static let collection: String = "org.freedesktop.Secret.Collection"
    static let item: String = "org.freedesktop.Secret.Item"
    static let session: String = "org.freedesktop.Secret.Session"
    static let prompt: String = "org.freedesktop.Secret.Prompt"
    static let portalBackend: String = "org.freedesktop.impl.portal.Secret"
    /// The bus name of the one caller that knows which sandboxed app asks.
    static let portal: String = "org.freedesktop.portal.Desktop"

    static let defaultAlias: String = "default"
    static let schema: String = "xdg:schema"
    /// The schema that gnome-keyring gives an item which has none.
    static let genericSchema: String = "org.freedesktop.Secret.Generic"
    static let portalSchema: String = "org.freedesktop.portal.Secret"
}
