import Testing

@testable import RelyingParty

@Test(arguments: [
    ("2001:db8::1", "2001:db8::ffff:2", "2001:db8:0:1::1"), ("192.0.2.1", "::ffff:192.0.2.1", "::ffff:192.0.2.2"),
])
func theAddressesOfOneSubscriberShareItsConnections(first: String, second: String, stranger: String) {
    let connections = OpenConnections(perSubscriber: 2)
    connections.add(1, from: IPAddress(first))
    #expect(connections.hasRoom(for: IPAddress(second)))
    connections.add(2, from: IPAddress(second))
    #expect(!connections.hasRoom(for: IPAddress(first)))
    #expect(connections.hasRoom(for: IPAddress(stranger)))
    connections.remove(2)
    #expect(connections.hasRoom(for: IPAddress(first)))
}

@Test func onlyAProxyIsSparedTheLimitOnConnections() throws {
    let connections = OpenConnections(perSubscriber: 1, proxies: [try #require(AddressRange("192.0.2.1"))])
    connections.add(1, from: IPAddress("192.0.2.1"))
    connections.add(2, from: IPAddress("192.0.2.2"))
    #expect(connections.hasRoom(for: IPAddress("192.0.2.1")))
    #expect(!connections.hasRoom(for: IPAddress("192.0.2.2")))
}
