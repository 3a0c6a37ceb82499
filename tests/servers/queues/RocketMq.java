import com.sun.net.httpserver.HttpServer;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.*;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.auth.config.AuthConfig;
import org.apache.rocketmq.broker.BrokerController;
import org.apache.rocketmq.client.consumer.DefaultMQPullConsumer;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.*;
import org.apache.rocketmq.common.compression.CompressionType;
import org.apache.rocketmq.common.message.*;
import org.apache.rocketmq.common.namesrv.NamesrvConfig;
import org.apache.rocketmq.namesrv.NamesrvController;
import org.apache.rocketmq.remoting.netty.*;
import org.apache.rocketmq.remoting.protocol.RemotingCommand;
import org.apache.rocketmq.store.DefaultMessageStore;
import org.apache.rocketmq.store.config.*;
import org.apache.rocketmq.store.ha.DefaultHAService;

/** A name server and a broker on loopback, and RocketMQ's own Java client behind a few HTTP requests. */
public class RocketMq {
    static final String HOST = "127.0.0.1", NAME = "broker-a";
    static BrokerController broker;
    static DefaultMQProducer producer;
    static DefaultMQPullConsumer consumer;

    /** The arguments are the ports of the name server, the broker and the requests, then a user and a secret. */
    public static void main(String[] arguments) throws Exception {
        System.setProperty(RemotingCommand.REMOTING_VERSION_KEY, "" + MQVersion.CURRENT_VERSION);
        var names = new NamesrvController(new NamesrvConfig(), listening(arguments[0]), new NettyClientConfig());
        names.initialize();
        names.start();
        String address = HOST + ":" + arguments[0];
        startBroker(address, arguments[1], arguments[3], arguments[4]);
        // On busy cores its own first try can time out, and the next comes ten seconds later.
        do broker.registerBrokerAll(true, false, true);
        while (names.getRouteInfoManager().pickupTopicRouteData(NAME) == null);

        var login = new AclClientRPCHook(new SessionCredentials(arguments[3], arguments[4]));
        producer = new DefaultMQProducer("tests", login);
        producer.setNamesrvAddr(address);
        producer.setSendMsgTimeout(30_000);
        producer.start();
        consumer = new DefaultMQPullConsumer("tests", login);
        consumer.setNamesrvAddr(address);
        consumer.start();

        var requests = HttpServer.create(new InetSocketAddress(HOST, Integer.parseInt(arguments[2])), 0);
        requests.createContext("/", exchange -> {
            var body = new String(exchange.getRequestBody().readAllBytes(), StandardCharsets.UTF_8);
            String reply;
            int status = 200;
            try {
                reply = answer(exchange.getRequestURI().getPath().split("/"), body);
            } catch (Exception error) {
                status = 500;
                reply = error.toString();
            }
            exchange.sendResponseHeaders(status, 0);
            exchange.getResponseBody().write(reply.getBytes(StandardCharsets.UTF_8));
            exchange.close();
        });
        requests.start();
    }

    static NettyServerConfig listening(String port) {
        var config = new NettyServerConfig();
        config.setBindAddress(HOST);
        config.setListenPort(Integer.parseInt(port));
        return config;
    }

    static void startBroker(String names, String port, String user, String secret) throws Exception {
        var config = new BrokerConfig();
        config.setBrokerName(NAME);
        config.setBrokerIP1(HOST);
        config.setBrokerIP2(HOST);
        config.setNamesrvAddr(names);
        config.setAutoCreateTopicEnable(false);
        config.setBrokerFastFailureEnable(false);
        var store = new MessageStoreConfig();
        store.setMappedFileSizeCommitLog(64 << 20);
        store.setMappedFileSizeConsumeQueue(200_000);
        store.setMaxMessageSize(1 << 20);
        store.setMaxHashSlotNum(1000);
        store.setMaxIndexNum(2_000_000);
        store.setTimerWheelEnable(false);
        var auth = new AuthConfig();
        auth.setConfigName(NAME);
        auth.setClusterName(config.getBrokerClusterName());
        auth.setAuthConfigPath(store.getStorePathRootDir() + "/config");
        auth.setAuthenticationEnabled(true);
        auth.setAuthenticationMetadataProvider(
            "org.apache.rocketmq.auth.authentication.provider.LocalAuthenticationMetadataProvider");
        auth.setInitAuthenticationUser("{\"username\":\"" + user + "\",\"password\":\"" + secret + "\"}");
        broker = new BrokerController(config, listening(port), new NettyClientConfig(), store, auth);
        if (!broker.initialize()) throw new IllegalStateException("the broker cannot load its store");

        // The service for replicas would listen on every address, and no setting changes that.
        var noReplicas = new DefaultHAService() {
            @Override public void start() {}
        };
        noReplicas.init((DefaultMessageStore) broker.getMessageStore());
        var field = DefaultMessageStore.class.getDeclaredField("haService");
        field.setAccessible(true);
        field.set(broker.getMessageStore(), noReplicas);
        broker.start();
    }

    /** The path is `/verb/topic/...`. Messages are lines of Base64. */
    static String answer(String[] path, String body) throws Exception {
        String topic = path[2];
        var lines = new StringBuilder();
        switch (path[1]) {
            case "create" -> {
                int queues = Integer.parseInt(path[3]);
                broker.getTopicConfigManager().updateTopicConfig(new TopicConfig(topic, queues, queues));
                broker.registerBrokerAll(true, false, true);
            }
            case "restrict" -> {
                int written = broker.getTopicConfigManager().selectTopicConfig(topic).getWriteQueueNums();
                var config = new TopicConfig(topic, Integer.parseInt(path[3]), written, Integer.parseInt(path[4]));
                broker.getTopicConfigManager().updateTopicConfig(config);
                broker.registerBrokerAll(true, false, true);
            }
            case "delete" -> {
                broker.getTopicConfigManager().deleteTopicConfig(topic);
                broker.getMessageStore().deleteTopics(Set.of(topic));
            }
            case "send" -> {
                var queue = new MessageQueue(topic, NAME, Integer.parseInt(path[3]));
                producer.setCompressType(CompressionType.of(path[5]));
                for (String line : body.lines().toList()) {
                    producer.send(new Message(topic, path[4], Base64.getDecoder().decode(line)), queue);
                }
                awaitQueues();
            }
            case "read" -> {
                awaitQueues();
                for (var queue : new TreeSet<>(consumer.fetchSubscribeMessageQueues(topic))) {
                    for (long offset = 0, end = consumer.maxOffset(queue); offset < end; ) {
                        var page = consumer.pull(queue, "*", offset, 32);
                        for (var message : page.getMsgFoundList()) {
                            var value = Base64.getEncoder().encodeToString(message.getBody());
                            lines.append(String.join("\t", value, "" + queue.getQueueId(), message.getTags(), message.getKeys()));
                            lines.append("\n");
                        }
                        offset = page.getNextBeginOffset();
                    }
                }
            }
            case "offset" -> lines.append(broker.getConsumerOffsetManager().queryOffset(path[4], topic, Integer.parseInt(path[3])));
            default -> throw new IllegalArgumentException(path[1]);
        }
        return lines.toString();
    }

    /** A message is confirmed before its queue lists it. */
    static void awaitQueues() throws InterruptedException {
        while (broker.getMessageStore().dispatchBehindBytes() > 0) Thread.sleep(2);
    }
}
